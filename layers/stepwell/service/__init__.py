"""What the API, the WebSocket, triggers and `upkeep` do with runs. Handlers only call this."""
