"""Parses a caller's W3C trace context. An invalid header is ignored, as the standard asks."""

import re
from contextvars import ContextVar
from typing import NamedTuple, Self

# The `traceparent` header of the request being served. Middleware sets it for every protocol.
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
        if not found or (found[1] == "00" and found[5]):  # Version 00 allows no more fields.
            return None
        return cls(found[2], found[3], bool(int(found[4], 16) & 1))

    def __str__(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.sampled:02x}"


def current() -> str | None:
    """Return the trace context of the request being served, if it sent a valid one."""
    parent = Parent.parse(header.get())
    return str(parent) if parent else None
