"""A caller's W3C trace context. One that is not valid is ignored, as the standard asks."""

import re
from contextvars import ContextVar
from typing import NamedTuple, Self

# The header of the request being served, whichever protocol that speaks.
header: ContextVar[str | None] = ContextVar("traceparent", default=None)

_FORM = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)


class Parent(NamedTuple):
    trace_id: str
    span_id: str
    sampled: bool

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        found = _FORM.fullmatch((text or "").strip())
        if not found or (found[1] == "00" and found[5]):  # Only later versions may have more.
            return None
        return cls(found[2], found[3], bool(int(found[4], 16) & 1))

    def __str__(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.sampled:02x}"


def current() -> str | None:
    parent = Parent.parse(header.get())
    return str(parent) if parent else None
