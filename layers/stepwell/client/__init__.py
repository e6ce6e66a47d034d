"""The HTTP API from Python. `Client` and `AsyncClient` have the same calls, written once."""

from stepwell.client.clients import AsyncClient, Client
from stepwell.client.events import Event
from stepwell.client.resources.attachments import File
from stepwell.client.resources.runs import FINAL, Decision, Run
from stepwell.client.results import Result
from stepwell.text import Json

__all__ = ["FINAL", "AsyncClient", "Client", "Decision", "Event", "File", "Json", "Result", "Run"]
