"""A template's filters. Each takes time in step with its input, or pays ahead for what it makes."""

import json
from collections.abc import Callable, Collection
from typing import Any

from jinja2.filters import FILTERS as JINJA
from jinja2.filters import do_indent

from stepwell.project.prompts.render_budget import spend


def printed(value: Any) -> str:
    if isinstance(value, dict | list | tuple | bool):
        return _tojson(value)
    return "" if value is None else str(value)


def _tojson(value: Any, indent: bool = False) -> str:
    """Jinja's own escapes for HTML, and sorts keys."""
    return json.dumps(value, ensure_ascii=False, indent=2 if indent else None, default=str)


def _join(items: Collection[Any], separator: str = "") -> str:
    spend(len(items), characters=len(items) * len(separator))
    return separator.join(map(printed, items))


def _replace(value: Any, old: str, new: str) -> str:
    text = printed(value)
    spend(characters=text.count(old) * len(new))
    return text.replace(old, new)


def _indent(value: Any, width: int = 4, first: bool = False) -> str:
    text = printed(value)
    lines = len(text.splitlines()) + 1
    spend(lines, characters=lines * int(width))
    return do_indent(text, int(width), first)


def _sort(items: Collection[Any], reverse: bool = False) -> list[Any]:
    spend(len(items))
    return sorted(items, reverse=reverse)


def _round(number: float, precision: int = 0) -> float:
    return round(float(number), precision)


def _trim(value: Any) -> str:
    return printed(value).strip()


_AS_THEY_ARE = (
    "capitalize",
    "default",
    "first",
    "int",
    "last",
    "length",
    "lower",
    "truncate",
    "upper",
)
FILTERS: dict[str, Callable[..., Any]] = {
    **{name: JINJA[name] for name in _AS_THEY_ARE},
    "indent": _indent,
    "join": _join,
    "replace": _replace,
    "round": _round,
    "sort": _sort,
    "tojson": _tojson,
    "trim": _trim,
}
