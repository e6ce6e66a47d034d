"""Serializes parameters in OpenAPI's styles. Values are escaped, so they cannot add delimiters."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from stepwell.tools.binding import plain
from stepwell.tools.rest.operation import Parameter

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


def escape(value: Any) -> str:
    return quote(plain(value), safe="")


def pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """Return the escaped names and values for a query, a form or a cookie."""
    name = escape(parameter.name)
    if parameter.style == "json":
        return [(name, escape(json.dumps(value, ensure_ascii=False)))]
    if parameter.style == "deepObject":
        return list(_deep(name, value))
    if parameter.explode and isinstance(value, dict):
        return [(escape(key), escape(item)) for key, item in value.items()]
    if parameter.explode:
        return [(name, escape(item)) for item in _items(value)]
    return [(name, _DELIMITERS.get(parameter.style, ",").join(map(escape, _items(value))))]


def in_path(parameter: Parameter, value: Any) -> str:
    if parameter.style == "matrix":
        return "".join(f";{name}={item}" for name, item in pairs(parameter, value))
    if parameter.style == "json":
        return pairs(parameter, value)[0][1]
    if parameter.explode and isinstance(value, dict):
        parts = [f"{name}={item}" for name, item in pairs(parameter, value)]
    else:
        parts = [escape(item) for item in _items(value)]
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(parts)
    return ",".join(parts)


def in_header(parameter: Parameter, value: Any) -> str:
    if parameter.style == "json":
        return json.dumps(value)
    if parameter.explode and isinstance(value, dict):
        return ",".join(f"{key}={plain(item)}" for key, item in value.items())
    return ",".join(map(plain, _items(value)))


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    return value if isinstance(value, list) else [value]


def _deep(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict | list):
        yield name, escape(value)
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _deep(f"{name}%5B{escape(key)}%5D", item)
