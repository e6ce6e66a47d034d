"""The MCP client.

`adapter.py` runs a call's rounds, `servers.py` sends each to an HTTP server or the toolbox, and
`client.py` speaks the protocol. The SDK is slow to import, so `client.py` is loaded on first use.
"""
