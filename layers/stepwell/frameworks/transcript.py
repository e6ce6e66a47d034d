"""Turns an agent's model requests into what the journal holds: two digests and a difference.

The digests let a replay recognise a request. The `exact` one tells apart requests that are made at
the same time. The `loose` one ignores the clock, so it still matches on another day. Runs in flight
hold both, so what goes into them must not change.
"""

import calendar
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stepwell.frameworks.adapter import ModelRequest, ToolRequest
from stepwell.models.messages import Message, Reply, ToolMessage, UserMessage
from stepwell.text import Json

_DAYS_AND_MONTHS = [*calendar.day_name, *calendar.month_name[1:]]
_NAMES = "|".join([*_DAYS_AND_MONTHS, *(name[:3] for name in _DAYS_AND_MONTHS), "Sept"])
_PARTS_OF_DAY = r"(?i:[ap]\.?m|morning|afternoon|evening|night)|[A-Z]{1,2}[SD]T|GMT"
_NUMBER = r"\d+(?:st|nd|rd|th)?"
# A run of names and numbers is masked as one, since "1 May" and "10 June" differ in their spaces.
_WORD = rf"(?:(?<![A-Za-z])(?:{_NAMES}|{_PARTS_OF_DAY})(?![A-Za-z])|{_NUMBER})"
_CLOCK_IN_INSTRUCTIONS = re.compile(rf"{_WORD}(?:[ ,.:/+T-]{{0,3}}{_WORD})*")
_TELLS_TIME = re.compile(r"[A-Za-z]{3}|\d\d?:\d\d|\d+[-/.]\d+[-/.]\d+|\d{10}")


class Digests(NamedTuple):
    exact: str
    loose: str

    def then(self, exact: Any, loose: Any) -> "Digests":
        return Digests(_digest([self.exact, exact]), _digest([self.loose, loose]))


_START = Digests("", "")


@dataclass
class Transcript:
    """One line of requests: those of the agent itself, or of what one of its tools calls."""

    _hashed: Sequence[Message] = ()
    _chain: list[Digests] = field(default_factory=lambda: [_START])  # One for each prefix.
    _journaled: Sequence[Message] = ()
    _settings: Json = field(default_factory=dict)

    def digests(self, request: ModelRequest) -> Digests:
        """Hash only the messages that the last request did not have."""
        kept = _common_length(self._hashed, request.messages)
        del self._chain[kept + 1 :]
        for message in request.messages[kept:]:
            exact = _identity(message)
            loose = _without_times(exact) if isinstance(message, UserMessage) else exact
            self._chain.append(self._chain[-1].then(exact, loose))
        self._hashed = request.messages
        shape = [sorted(tool.name for tool in request.tools), request.output_schema is not None]
        masked = _CLOCK_IN_INSTRUCTIONS.sub("#", request.instructions)
        return self._chain[-1].then([request.instructions, shape], [masked, shape])

    def difference(self, request: ModelRequest) -> tuple[int, Sequence[Message], Json]:
        """Return how many messages stay from the last request, the new ones, and new settings."""
        settings = {
            "instructions": request.instructions,
            "tools": [[it.name, it.description, it.parameters] for it in request.tools],
            "output_schema": request.output_schema,
            "parameters": dict(request.parameters),
        }
        changed = {key: it for key, it in settings.items() if self._settings.get(key, ...) != it}
        kept = _common_length(self._journaled, request.messages)
        self._journaled, self._settings = request.messages, settings
        return kept, request.messages[kept:], changed

    def replayed(self, request: ModelRequest, journaled: Json) -> None:
        """Go on from a journaled request, whose settings may have told another time."""
        self._journaled = request.messages
        self._settings = self._settings | journaled["settings"]


def tool_digests(request: ToolRequest, *, call_id: str) -> Digests:
    arguments = json.dumps(request.arguments, sort_keys=True, default=str)
    named = [call_id, request.name]
    return _START.then([*named, arguments], [*named, _without_times(arguments)])


def _without_times(text: str) -> str:
    """Mask dates and times, but no other number."""
    return _CLOCK_IN_INSTRUCTIONS.sub(lambda it: "#" if _TELLS_TIME.search(it[0]) else it[0], text)


def _identity(message: Message) -> Any:
    if isinstance(message, ToolMessage):
        return [message.call_id, _without_times(message.content)]
    if isinstance(message, Reply):
        return [message.text, [call.tool for call in message.calls]]
    return message.text


def _common_length(one: Sequence[Message], other: Sequence[Message]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
