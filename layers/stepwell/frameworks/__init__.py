"""Runs an agent that was written with another framework, durably, in `toolbox`.

`adapter.py` is the interface between the core and each framework's adapter. The other side of the
core is `strategies/code.py`, which makes in `step` the calls that the agent asks for.
"""
