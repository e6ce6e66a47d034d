"""Cuts a conversation to fit its room, oldest first. A tool call is never parted from its result.

A cut removes a third of the room at a time. The next few calls are then cut in the same place, so
they begin with the same bytes and the provider's prompt cache still applies. The latest turn and
the latest results lose only what they must.
"""

import math
from itertools import chain
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from stepwell.models.prompt.paging import note_for_cut
from stepwell.models.prompt.transcript import WireResult, error_label, is_result
from stepwell.text import Json, clean_json

_SHORTEST_RESULT = 200
_CUT = "\n[The rest was cut to fit the context window.]"

Group = list[Json]


def encode(value: Any) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:  # Some text holds half of a surrogate pair.
        return to_json(clean_json(value))


def fit(
    summary: Group, history: list[Group], current: Group, excess: int, *, can_read_on: bool
) -> list[Json]:
    """Return the messages with `excess` bytes removed, or with as many removed as can be.

    What the user said in the current turn always stays. If the model `can_read_on`, a shortened
    result says how to read the rest.
    """
    room = max(0, sum(map(_size, [summary, *history, current])) - excess)
    cut, (*earlier, latest) = _Cut(excess, room, can_read_on=can_read_on), _groups(current)
    if _size(summary) > room / 2:
        summary = cut.drop([summary])
    kept = cut.drop(history[:-1])
    kept += cut.drop(history[-1:])
    older = list(chain(*earlier))
    # Until the older rounds have been cut, the latest results keep half of the room.
    if cut.wanted > cut.slack(older):
        cut.shorten(latest, min(cut.excess, _size(latest) - room // 2))
    if cut.wanted <= cut.slack(older):
        cut.shorten(older, cut.wanted)
    rounds = cut.drop(earlier, only_calls=True)
    summary = cut.drop([summary])
    cut.shorten(latest, cut.excess)
    return [*summary, *kept, *rounds, *latest]


class _Cut:
    """Tracks the bytes that are still to be removed.

    A way of cutting is used only while `excess` is positive. Once begun, it removes `wanted` bytes,
    which is the excess rounded up to a third of the room.
    """

    def __init__(self, excess: int, room: int, *, can_read_on: bool) -> None:
        step = max(1, room // 3)
        self.excess = excess
        self._can_read_on = can_read_on
        self._spare = math.ceil(excess / step) * step - excess

    @property
    def wanted(self) -> int:
        return self.excess + self._spare if self.excess > 0 else 0

    def drop(self, groups: list[Group], *, only_calls: bool = False) -> list[Json]:
        """Drop groups from the front until enough is removed, and return the messages left."""
        kept: list[Json] = []
        goal = self.excess - self.wanted
        for group in groups:
            if self.excess > goal and (len(group) > 1 or not only_calls):
                self.excess -= _size(group)
            else:
                kept += group
        return kept

    def shorten(self, messages: list[Json], by: int) -> None:
        goal = self.excess - by
        for result in filter(is_result, messages):
            if self.excess > goal:
                self.excess -= self._shorten(result, self.excess - goal)

    def slack(self, messages: list[Json]) -> int:
        """Return the bytes that shortening all of these results would save."""
        return sum(
            max(0, len(encode(result["content"])) - _SHORTEST_RESULT - self._note_size(result))
            for result in filter(is_result, messages)
        )

    def _shorten(self, result: Json, excess: int) -> int:
        text, size = result["content"], len(encode(result["content"]))
        note_size = self._note_size(result)
        keep = max(_SHORTEST_RESULT, len(text) * (size - excess) // size - 2 * note_size)
        if keep + note_size < len(text):
            result["content"] = text[:keep] + self._note(result, keep)
        return size - len(encode(result["content"]))

    def _note_size(self, result: Json) -> int:
        """The most bytes that the result's note can take."""
        return len(encode(self._note(result, len(result["content"]))))

    def _note(self, result: Json, keep: int) -> str:
        if not (self._can_read_on and isinstance(result, WireResult) and result.source):
            return _CUT
        return note_for_cut(result.source, kept=keep - len(error_label(result.source)))


def _size(group: Group) -> int:
    return len(encode(group)) - 1 if group else 0


def _groups(messages: list[Json]) -> list[Group]:
    """Group each message with the tool results that follow it."""
    groups: list[Group] = []
    for message in messages:
        if is_result(message):
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups
