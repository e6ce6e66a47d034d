"""Who is calling a tool. The model neither sees this nor has any say in it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from stepwell.redaction import remember_variable


class _Secrets(Mapping[str, str]):
    """A read-only view that shows nothing when it is printed."""

    def __init__(self, source: Mapping[str, str]) -> None:
        self._source = source

    def __getitem__(self, name: str) -> str:
        remember_variable(name, value := self._source[name])
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        return "<secrets>"


@dataclass(frozen=True)
class ToolContext:
    """Give a tool a parameter of this type to receive one. In a test, set only what you need."""

    tenant: str = "default"
    user: str | None = None
    session: str = ""
    run: str = ""
    idempotency_key: str = ""  # The same on every attempt at one call.
    context: dict[str, Any] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(
        default_factory=lambda: os.environ, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "secrets", _Secrets(self.secrets))

    def payload(self) -> dict[str, Any]:
        """All but the secrets, as JSON."""
        return {f.name: getattr(self, f.name) for f in fields(ToolContext) if f.name != "secrets"}
