"""`${NAME}` is expanded at use and never at load, so that a stored definition holds no secret."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from stepwell.errors import ProjectError

Lookup = Callable[[str], Awaitable[str | None]]

# Editors write `${env:NAME}` in their MCP files.
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")


async def expand(text: str, lookup: Lookup) -> str:
    """Replace `${NAME}` and `${NAME:-default}`. A value is never expanded in its turn."""
    values = {match["name"]: await lookup(match["name"]) for match in _VARIABLE.finditer(text)}
    return _VARIABLE.sub(lambda match: _choose(match, values[match["name"]]), text)


def names_in(text: str) -> list[str]:
    return [match["name"] for match in _VARIABLE.finditer(text)]


def _choose(match: re.Match[str], value: str | None) -> str:
    name, default = match["name"], match["default"]
    if default is not None:
        return value or default
    if value is None:
        raise ProjectError(f"{name} is not set. Set it, or give a default: ${{{name}:-default}}.")
    return value


async def secrets_in(
    texts: Iterable[str], lookup: Callable[[str], Awaitable[str | None]]
) -> dict[str, str]:
    """Return the values of the variables that these texts use, by name."""
    values = {name: await lookup(name) for text in texts for name in names_in(text)}
    return {name: value for name, value in values.items() if value}


def after_host(url: str | None) -> str:
    """Return a URL's path and query, where a variable is more likely a key than an address."""
    return re.sub(r"^(\w+://)?[^/?]*", "", url or "")


async def expand_all(value: Any, lookup: Callable[[str], Awaitable[str | None]]) -> Any:
    """`expand` every string in a JSON value."""
    match value:
        case str():
            return await expand(value, lookup)
        case list():
            return [await expand_all(item, lookup) for item in value]
        case dict():
            return {key: await expand_all(item, lookup) for key, item in value.items()}
    return value
