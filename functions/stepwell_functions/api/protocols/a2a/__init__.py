"""A2A 1.0 over JSON-RPC. A task is a run, and a context is a session.

Only `routes` and `errors` are imported at start. The rest load the SDK's types.
"""
