"""Stepwell as an MCP server. Only `door` is imported before the first request to /mcp."""
