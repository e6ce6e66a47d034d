"""WebSocket clients. Their state is in Postgres, so any process can serve any of them."""
