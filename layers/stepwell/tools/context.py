"""`ToolContext`, which tells a tool who is calling it."""

import os
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from stepwell.errors import ToolError, nearest
from stepwell.files import File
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


class _NoSuchFile(ToolError, KeyError):
    """A KeyError for the tool's code, which tells the model the right name if it is not caught."""

    def __str__(self) -> str:
        return self.message


class _Files(Mapping[str, File]):
    """A read-only mapping that loads no file when it is printed, listed or searched."""

    def __init__(self, source: Mapping[str, File]) -> None:
        self._source = source

    def __getitem__(self, name: str) -> File:
        if name not in self:
            raise _NoSuchFile(f"There is no file {name!r}. {nearest(str(name), list(self))}")
        return self._source[_as_listed(name, self._source)]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and _as_listed(name, self._source) in self._source

    def __iter__(self) -> Iterator[str]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        return f"<files {list(self)}>"


def _as_listed(name: str, files: Mapping[str, File]) -> str:
    """The workspace composes accents, which macOS writes as separate characters."""
    return name if name in files else unicodedata.normalize("NFC", name)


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
        files: The session's workspace by name, which includes the user's attachments and the files
            that tools have returned. A project's Python tool gets it, and loads only what it reads.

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
    files: Mapping[str, File] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "secrets", _Secrets(self.secrets))
        object.__setattr__(self, "files", _Files(self.files))

    def payload(self) -> dict[str, Any]:
        """Return every field except the secrets and the files, as JSON."""
        names = (it.name for it in fields(ToolContext) if it.name not in ("secrets", "files"))
        return {name: getattr(self, name) for name in names}
