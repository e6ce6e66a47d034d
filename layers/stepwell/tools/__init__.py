"""The tools that agents call.

`catalog.py` says which tools an agent has. `executor.py` takes a claimed call through validation,
approval and retries, and `kinds.py` finds the adapter that makes the call. `python.py`,
`context.py` and `spec.py` hold the public API for writing tools.
"""
