"""A2A 1.0 over JSON-RPC. An A2A task is a run, and an A2A context is a session.

Only `routes` and `errors` are imported at start-up, because the other modules load the SDK.
"""
