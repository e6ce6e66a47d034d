"""The values that pass between the MCP client and its callers. They do not import the SDK."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stepwell.host import Report, ToolboxRunner
from stepwell.project.config import McpServer
from stepwell.text import Json

if TYPE_CHECKING:
    from stepwell.tools.auth.flow import Authorization

Sample = Callable[[Json], Awaitable[Json]]  # From a sampling request's params to its result.


@dataclass(frozen=True)
class Peer:
    """A server as one caller reaches it. Only peers with the same `key` share a connection."""

    source: str
    server: McpServer  # With its variables and bound headers filled in.
    root: Path = Path()
    auth: "Authorization | None" = None
    sample: Sample | None = None
    owner: tuple[str, ...] = ()  # Identifies the caller that `auth` and `sample` belong to.

    @property
    def key(self) -> tuple[str, ...]:
        return self.source, self.server.model_dump_json(), *self.owner


@dataclass(frozen=True)
class LeftOut:
    """A tool that a server lists and Stepwell can't use."""

    tool: str
    reason: str

    def __str__(self) -> str:
        return f"The MCP tool {self.tool} is left out: {self.reason}."


@dataclass(frozen=True)
class Inputs:
    """A server's open requests for input during a call, and the answers gathered so far."""

    requests: dict[str, Json] = field(default_factory=dict)
    answers: dict[str, Json] = field(default_factory=dict)
    state: str | None = None  # The server's opaque state, which is sent back unchanged.

    def answering(self, key: str, answer: Json) -> "Inputs":
        rest = {other: request for other, request in self.requests.items() if other != key}
        return Inputs(rest, self.answers | {key: answer}, self.state)


@dataclass(frozen=True)
class Round:
    """The inputs and callbacks that accompany one request of a call."""

    inputs: Inputs = field(default_factory=Inputs)
    report: Report | None = None
    sample: Sample | None = None
    toolbox: ToolboxRunner | None = None  # Used in place of the host's, to receive large files.
