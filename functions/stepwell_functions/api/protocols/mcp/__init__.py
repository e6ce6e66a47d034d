"""Stepwell as an MCP server. `routes` imports the MCP SDK at the first request to /mcp."""
