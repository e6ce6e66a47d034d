"""How templates print values, and the filters that a prompt may use.

Each of a prompt's filters either takes time proportional to its input, or charges the budget in
advance for what it will produce.
"""

import json
from collections.abc import Callable, Collection
from types import BuiltinFunctionType
from typing import Any

from jinja2.filters import FILTERS as JINJA
from jinja2.filters import do_indent

from stepwell.project.render_budget import spend


def prompt_text(value: Any) -> str:
    """Print a value in a prompt: a container or a boolean as JSON, and None as nothing."""
    if isinstance(value, dict | list | tuple | bool):
        return to_json(value)
    return "" if value is None else str(value)


def field_text(value: Any) -> Any:
    """Print a value in a field. `{{ order.items }}` is an error if the order has no such key."""
    if isinstance(value, dict | list | bool):
        return to_json(value)
    if isinstance(value, BuiltinFunctionType):
        raise ValueError(f"there is no field {value.__name__!r}")
    return "" if value is None else value


def to_json(value: Any, indent: int | None = None) -> str:
    """Replace Jinja's `tojson`, which escapes for HTML and sorts the keys."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=str)


def _tojson(value: Any, indent: bool = False) -> str:
    """Indent by two spaces at most, so that the output stays proportional to the input."""
    return to_json(value, indent=2 if indent else None)


def _join(items: Collection[Any], separator: str = "") -> str:
    spend(len(items), characters=len(items) * len(separator))
    return separator.join(map(prompt_text, items))


def _replace(value: Any, old: str, new: str) -> str:
    text = prompt_text(value)
    spend(characters=text.count(old) * len(new))
    return text.replace(old, new)


def _indent(value: Any, width: int = 4, first: bool = False) -> str:
    text = prompt_text(value)
    lines = len(text.splitlines()) + 1
    spend(lines, characters=lines * int(width))
    return do_indent(text, int(width), first)


def _sort(items: Collection[Any], reverse: bool = False) -> list[Any]:
    spend(len(items))
    return sorted(items, reverse=reverse)


def _round(number: float, precision: int = 0) -> float:
    return round(float(number), precision)


def _trim(value: Any) -> str:
    return prompt_text(value).strip()


_UNCHANGED = (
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
PROMPT_FILTERS: dict[str, Callable[..., Any]] = {
    **{name: JINJA[name] for name in _UNCHANGED},
    "indent": _indent,
    "join": _join,
    "replace": _replace,
    "round": _round,
    "sort": _sort,
    "tojson": _tojson,
    "trim": _trim,
}
