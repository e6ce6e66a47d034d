"""What one rendering may spend. Work is counted, never timed, so that a replay ends alike."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from typing import Any

from pydantic import BaseModel

STEPS = 200_000
CHARACTERS_PER_STEP = 50


@dataclass
class _Allowance:
    steps: float


_current: ContextVar[_Allowance] = ContextVar("allowance")


@contextmanager
def allowing(steps: float) -> Iterator[None]:
    token = _current.set(_Allowance(steps))
    try:
        yield
    finally:
        _current.reset(token)


def spend(steps: int = 1, *, characters: int = 0) -> None:
    allowance = _current.get()
    allowance.steps -= steps + max(characters, 0) // CHARACTERS_PER_STEP
    if allowance.steps < 0:
        raise OverflowError("it does too much work. Loop less, or print less")


def spend_on(value: Any) -> None:
    """Pay for all that is in `value`, since whatever takes it may read all of it."""
    spend()
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str | bytes):
            spend(0, characters=len(item))
        elif isinstance(item, int):
            spend((item.bit_length() // 64) ** 2)  # Dividing takes quadratic time.
        elif parts := _parts(item):
            spend(len(parts))
            waiting.extend(parts)


def _parts(value: Any) -> Collection[Any]:
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, BaseModel) or is_dataclass(value):
        return getattr(value, "__dict__", {}).values()
    return value if isinstance(value, Collection) else ()
