"""What the world answered in the real run. A replay gets that or `Unrecorded`, never the world."""

import asyncio
import json
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from stepwell.engine.effects import Call, Effect
from stepwell.errors import RunError, ToolError
from stepwell.host import ToolboxLost
from stepwell.interceptor import Interception, Interceptor, T
from stepwell.text import Json
from stepwell.tools.executor import Timer

_MOMENTS = {"model": "the model's reply", "lookup": "the look-up", "routing": "the choice of agent"}


class Request(NamedTuple):
    """A interception, as much of it as must be the same for the same answer to do."""

    kind: str
    key: str
    asked: str

    @classmethod
    def of(cls, interception: Interception) -> "Request":
        kind, key, subject, within = interception
        if isinstance(subject, Effect):
            subject = subject.identity()
        elif kind in ("tool", "approval"):
            subject = [within.tool, within.arguments, *filter(None, [within.resumed])]
        return cls(kind, key, json.dumps(subject, ensure_ascii=False, default=repr))


class Unrecorded(BaseException):
    """Ends the replay. No strategy or guardrail gets to catch it and go on."""

    def __init__(self, request: Request) -> None:
        self.request = request


class Pace(Protocol):
    async def boundary(self, moment: str, tool: str | None = None) -> None: ...

    async def next_commit(self) -> None: ...


@dataclass
class Recording:
    answers: dict[Request, Any] = field(default_factory=dict)  # Some are exceptions.
    runs: Counter[Request] = field(default_factory=Counter)  # Of each tool call.
    order: dict[str, int] = field(default_factory=dict)  # Each effect's place in the journal.

    def at(self, key: str) -> Request | None:
        return next((it for it in self.answers if it.key == key and it.kind != "approval"), None)


class Recorder(Interceptor):
    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    async def intercept(self, interception: Interception, action: Callable[[], Awaitable[T]]) -> T:
        request = Request.of(interception)
        self._recording.runs[request] += 1
        try:
            answer = self._recording.answers[request] = await action()
        except (RunError, ToolError, ToolboxLost) as error:
            self._recording.answers[request] = error
            raise
        return answer


class Player(Interceptor):
    def __init__(self, recording: Recording, pace: Pace) -> None:
        self._recording = recording
        self._pace = pace
        self.unsafe_runs: Counter[Request] = Counter()  # Of calls that are not safe to repeat.

    async def intercept(self, interception: Interception, action: Callable[[], Awaitable[T]]) -> T:
        if interception.kind in ("model", "lookup"):
            await self._wait_for_turn(interception)
        if (request := Request.of(interception)) not in self._recording.answers:
            raise Unrecorded(request)
        answer = self._recording.answers[request]
        await self._act_out(interception, request, answer)
        if isinstance(answer, Exception):
            raise answer.with_traceback(None)
        found: Any = replace(answer, seconds=0) if isinstance(answer, Timer) else answer
        return found  # type: ignore[no-any-return]

    async def _wait_for_turn(self, interception: Interception) -> None:
        """Branches end in the order that they first did, since a strategy may go by it."""
        order, waiting = self._recording.order, interception.context.state.replay.waiting
        place = order.get(interception.key, math.inf)
        while any(
            order.get(key, math.inf) < place and not isinstance(effect, Call)
            for key, effect in waiting.items()
        ):
            await asyncio.sleep(0.002)

    async def _act_out(self, interception: Interception, request: Request, answer: Any) -> None:
        if interception.kind == "tool":
            spec, verdict = interception.subject, interception.context.verdict or {}
            if not spec.idempotent and verdict.get("kind") != "timer":
                self.unsafe_runs[request] += 1
            await self._pace.boundary(f"once {spec.name} has run", spec.name)
        elif moment := _MOMENTS.get(interception.kind):
            text = _spoken(interception, answer)
            if text:
                await self._stream(interception, text)
            place = f" at effect {interception.key}" if interception.key else ""
            await self._pace.boundary(f"before {moment}{place} is saved")
            if text:
                interception.context.journal.emit("text.done")

    async def _stream(self, interception: Interception, text: str) -> None:
        """In two commits, so that there is a boundary in mid-sentence."""
        half = math.ceil(len(text) / 2)
        interception.context.journal.stream("text.delta", text[:half])
        await self._pace.next_commit()
        if text[half:]:
            interception.context.journal.stream("text.delta", text[half:])


def _spoken(interception: Interception, outcome: Json) -> str:
    if interception.kind != "model" or not outcome.get("aloud"):
        return ""
    return outcome["reply"].get("text", "") if interception.subject.output_schema is None else ""
