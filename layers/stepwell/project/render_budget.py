"""The budget of work for rendering one template.

Work is counted in steps and never timed, so that a replay succeeds or fails as the original did.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from typing import Any

from pydantic import BaseModel

PROMPT_STEPS = 200_000
FIELD_STEPS = 5_000_000  # A field may have to go through a whole message of several megabytes.
CHARACTERS_PER_STEP = 50


@dataclass
class _Budget:
    steps: float


_current: ContextVar[_Budget] = ContextVar("render_budget")


@contextmanager
def budget(steps: float) -> Iterator[None]:
    """Allow the code in this block to spend `steps` steps."""
    token = _current.set(_Budget(steps))
    try:
        yield
    finally:
        _current.reset(token)


def spend(steps: int = 1, *, characters: int = 0) -> None:
    """Charge the current budget, and raise OverflowError if that exhausts it."""
    remaining = _current.get()
    remaining.steps -= steps + max(characters, 0) // CHARACTERS_PER_STEP
    if remaining.steps < 0:
        raise OverflowError("it does too much work. Loop less, or print less")


def spend_on(value: Any, *, skip: type | tuple[type, ...] = ()) -> None:
    """Charge for everything in `value`, since the expression that receives it may read it all.

    Instances of `skip` are not looked into.
    """
    spend()
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, skip):
            continue
        if isinstance(item, str | bytes):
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
