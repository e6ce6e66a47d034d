"""The one door from a run to whatever could cost money, have an effect or come out differently.

A crash test stands in this door, to record what passes and then to answer from the recording.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Interception(NamedTuple):
    kind: str  # An effect's kind, or "approval" or "routing".
    key: str = ""  # The effect's.
    subject: Any = None  # The `Effect` in a step, and the `ToolSpec` in a call.
    within: Any = None  # The step's `StepContext`, or the call's `Claim`.


class Interceptor:
    async def reach(self, contact: Interception, make: Callable[[], Awaitable[T]]) -> T:
        return await make()
