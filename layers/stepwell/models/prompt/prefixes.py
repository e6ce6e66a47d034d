"""Caches work done on a conversation, so that its next round handles only the new messages."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from stepwell.models.messages import Message

State = TypeVar("State")

MIN_MESSAGES = 8  # A shorter conversation is cheap to go through again.
MAX_CONVERSATIONS = 32


class PrefixCache(Generic[State]):
    """Holds a state for each of a run's latest conversations. Only speed depends on it."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[tuple[Message, ...], State]] = {}

    def take(self, key: Hashable, messages: Sequence[Message]) -> tuple[int, State] | None:
        """Remove and return a state, and how many of these messages it covers, if there is one."""
        if key not in self._kept:
            return None
        prefix, state = self._kept.pop(key)
        # The messages are nearly always the same objects, so this compares only their addresses.
        return (len(prefix), state) if tuple(messages[: len(prefix)]) == prefix else None

    def keep(self, key: Hashable, messages: Sequence[Message], state: State) -> None:
        if len(messages) < MIN_MESSAGES:
            return
        self._kept[key] = (tuple(messages), state)
        if len(self._kept) > MAX_CONVERSATIONS:
            del self._kept[next(iter(self._kept))]


def opening_text(messages: Sequence[Message]) -> str:
    """Return the first message's text, which tells parallel conversations apart in a cache key."""
    return getattr(messages[0], "text", "") if messages else ""
