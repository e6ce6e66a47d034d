"""The Python client for Stepwell's HTTP API.

`Client` blocks, and `AsyncClient` is awaited. They have the same methods, which are written once in
`resources/` and adapted to each client by `modes.py`.
"""

from stepwell.client.clients import AsyncClient, Client
from stepwell.client.events import Event
from stepwell.client.resources.attachments import File
from stepwell.client.resources.runs import Decision, Run
from stepwell.client.results import Result
from stepwell.event_types import FINAL
from stepwell.text import Json

__all__ = ["FINAL", "AsyncClient", "Client", "Decision", "Event", "File", "Json", "Result", "Run"]
