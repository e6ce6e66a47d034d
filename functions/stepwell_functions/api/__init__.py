"""The HTTP API. It starts runs and relays their events, and runs no strategy, model or tool.

`app.py` builds the application from the table in `routers.py`. Stepwell's own routes are in
`routes/`, and the OpenAI, AG-UI, A2A and MCP endpoints are in `protocols/`.
"""

from stepwell_functions.api.app import create_app

__all__ = ["create_app"]
