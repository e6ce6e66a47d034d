"""What passes between a caller and the MCP client. None of it needs the SDK."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stepwell.host import Report
from stepwell.project.config import McpServer
from stepwell.text import Json

if TYPE_CHECKING:
    from stepwell.tools.auth.flow import Authorization

Sample = Callable[[Json], Awaitable[Json]]  # From a sampling request's params to its result.


@dataclass(frozen=True)
class Peer:
    """A server as one caller reaches it. Equal `key`s share a connection, and nobody else does."""

    source: str
    server: McpServer  # With its variables and bound headers filled in.
    root: Path = Path()
    auth: "Authorization | None" = None
    sample: Sample | None = None
    owner: tuple[str, ...] = ()  # Whose `auth` and `sample` these are.

    @property
    def key(self) -> tuple[str, ...]:
        return self.source, self.server.model_dump_json(), *self.owner


@dataclass(frozen=True)
class Inputs:
    """What a server needs before it finishes a call, and what has been gathered for it so far."""

    requests: dict[str, Json] = field(default_factory=dict)
    answers: dict[str, Json] = field(default_factory=dict)
    state: str | None = None  # The server's own, sent back unchanged.

    def answering(self, key: str, answer: Json) -> "Inputs":
        rest = {other: request for other, request in self.requests.items() if other != key}
        return Inputs(rest, self.answers | {key: answer}, self.state)


@dataclass(frozen=True)
class Round:
    """What goes with one request of a call, besides its arguments."""

    inputs: Inputs = field(default_factory=Inputs)
    report: Report | None = None
    sample: Sample | None = None
