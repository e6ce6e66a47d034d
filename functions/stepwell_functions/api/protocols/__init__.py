"""Standard protocols (OpenAI, AG-UI, A2A and MCP), each translated into ordinary runs."""
