"""The calls that a suspended agent is waiting for. `session.py` reports and answers them."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from stepwell.errors import ToolError
from stepwell.frameworks.adapter import ModelRequest, ToolOutcome, ToolRequest
from stepwell.frameworks.state import Snapshot
from stepwell.frameworks.transcript import Digests
from stepwell.tools.context import ToolContext
from stepwell.tools.spec import WaitFor

Ending = ToolOutcome | WaitFor | Exception


@dataclass(eq=False, kw_only=True)
class Pending:
    """A call that the agent has made, and whose outcome it has not been given.

    Attributes:
        parent: The tool inside which the call was made, if any.
        id: Given when the call is reported or replayed. It begins with its parent's id and a dot.
        answer: What the calling coroutine awaits, in whichever thread it runs.
    """

    parent: "PendingTool | None"
    digests: Digests
    id: str = ""
    answer: Future[Any] = field(default_factory=Future)

    @property
    def scope(self) -> str:
        return f"{self.parent.id}." if self.parent else ""

    def resolve(self, answer: Any) -> None:
        with suppress(InvalidStateError):  # The agent has cancelled the call.
            self.answer.set_result(answer)


@dataclass(eq=False, kw_only=True)
class PendingModel(Pending):
    request: ModelRequest

    @property
    def is_main(self) -> bool:
        return self.request.is_main and self.parent is None


@dataclass(eq=False, kw_only=True)
class PendingTool(Pending):
    """A tool call. Its `answer` is either an `Execute` or the call's outcome.

    A tool that calls a model can't end within one claim. It *continues* as a part of the agent's
    own code, which a replay runs again, and its outcome is journaled when it ends.

    Attributes:
        call_id: The id of the model's call, or "" if no model asked for it.
        caller: What `current_call` returns while the tool runs.
        has_called_model: The tool has made a request of its own.
        state_at_start: The agent's state when the tool began to continue.
    """

    request: ToolRequest
    call_id: str
    caller: ToolContext | None = None
    may_continue: bool = False
    is_running: bool = False
    has_called_model: bool = False
    is_continuing: bool = False
    state_at_start: Snapshot | None = None
    ending: Ending | None = None


@dataclass(frozen=True)
class Execute:
    arguments: dict[str, Any]


CURRENT_TOOL: ContextVar[PendingTool | None] = ContextVar("stepwell_code_tool", default=None)


def current_call() -> ToolContext:
    """Return the `ToolContext` of the call that is being made, inside a tool of an agent's `code`.

    It has the call's `idempotency_key`, and the session's `files`.
    """
    tool = CURRENT_TOOL.get()
    if not tool or not tool.caller:
        raise ToolError("current_call() works only inside a tool of an agent's `code`.")
    return tool.caller
