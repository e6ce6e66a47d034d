"""The hook around every action that may cost money, have an effect or vary between attempts.

The default interceptor only performs the action. The crash test installs others, which record each
result and then answer from the recording.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Interception(NamedTuple):
    """Describes the action that is about to be performed."""

    kind: str  # This is an effect's kind, "approval" or "routing".
    key: str = ""  # This is the effect's key in the journal.
    subject: Any = None  # The `Effect` in a step, and the `ToolSpec` in a call.
    context: Any = None  # The step's `StepContext`, or the call's `Claim`.


class Interceptor:
    async def intercept(self, interception: Interception, action: Callable[[], Awaitable[T]]) -> T:
        """Perform the action by calling `action`, and return its result."""
        return await action()
