"""Serializes parameters in OpenAPI's styles. Values are escaped, so they cannot add delimiters."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from stepwell.errors import ToolError
from stepwell.tools.binding import plain
from stepwell.tools.rest.operation import Parameter

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def escape(value: Any) -> str:
    return quote(plain(value), safe="")


def pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """Return the escaped names and values for a query, a form or a cookie."""
    name = escape(parameter.name)
    if parameter.style == "json":
        return [(name, escape(json.dumps(value, ensure_ascii=False)))]
    if parameter.style == "deepObject":
        return list(_deep(name, value))
    if parameter.style == "cookie":
        return _cookies(parameter, value)
    if parameter.explode and isinstance(value, dict):
        return [(escape(key), escape(item)) for key, item in value.items()]
    if parameter.explode:
        return [(name, escape(item)) for item in _items(value)]
    return [(name, _escaped_delimiter(parameter).join(map(escape, _items(value))))]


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
    return _escaped_delimiter(parameter).join(parts)


def in_header(parameter: Parameter, value: Any) -> str:
    if parameter.style == "json":
        return json.dumps(value)
    if parameter.explode and isinstance(value, dict):
        return ",".join(f"{key}={plain(item)}" for key, item in value.items())
    return joined(parameter, value)


def joined(parameter: Parameter, value: Any) -> str:
    """Join a list's items without escaping them, as a header or a multipart form has them."""
    return _DELIMITERS.get(parameter.style, ",").join(map(plain, _items(value)))


def _escaped_delimiter(parameter: Parameter) -> str:
    return quote(_DELIMITERS.get(parameter.style, ","), safe=",")


def _cookies(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """The style `cookie` escapes nothing, so a value that would start another cookie is refused."""
    if not parameter.explode:
        cookies = [(parameter.name, joined(parameter, value))]
    elif isinstance(value, dict):
        cookies = [(key, plain(item)) for key, item in value.items()]
    else:
        cookies = [(parameter.name, plain(item)) for item in _items(value)]
    if any(re.search(r"[;=\s]", name) or re.search(r"[;\s]", text) for name, text in cookies):
        raise ToolError(f"{parameter.argument} is a cookie, so it cannot hold a space or a `;`.")
    return cookies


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
