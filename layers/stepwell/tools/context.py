"""`ToolContext`, which tells a tool who is calling it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from stepwell.redaction import remember_variable


class _Secrets(Mapping[str, str]):
    """A read-only mapping that hides its contents when printed, and marks read values as secret."""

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
    """Who is calling a tool. The model can neither see nor change these values.

    To receive one, give a tool a parameter of this type. In a test, set only the fields you need.

    Attributes:
        tenant: The tenant that owns the run.
        user: The end user that the run acts for, or None if the run names no user.
        session: The id of the run's session.
        run: The id of the run.
        idempotency_key: A key that is the same on every attempt at this call. Pass it to services
            that can use it to ignore a repeated request.
        context: The `context` object that was sent with the run.
        secrets: The project's secrets by name. Printing this mapping shows none of them.

    Example:
        @tool
        def my_orders(ctx: ToolContext) -> list[str]:
            '''List the user's orders.'''
            return shop.orders(ctx.user, api_key=ctx.secrets["SHOP_KEY"])

        my_orders(ToolContext(user="ada", secrets={"SHOP_KEY": "test"}))
    """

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
        """Return every field except the secrets, as JSON."""
        return {f.name: getattr(self, f.name) for f in fields(ToolContext) if f.name != "secrets"}
