"""Bound values: arguments and headers that come from the caller's identity, not from the model.

A bound argument is hidden from the model and replaces anything that the model sent. If the run
lacks the value, the call is not made.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from stepwell.errors import ToolError
from stepwell.project.sections.auth import Bind
from stepwell.text import Json
from stepwell.tools.context import ToolContext


def hide(schema: Json, bind: Bind) -> Json:
    """Return a tool's parameter schema without its bound arguments."""
    shown = dict(schema)
    if "properties" in schema:
        properties = schema["properties"].items()
        shown["properties"] = {key: value for key, value in properties if key not in bind.arguments}
    if "required" in schema:
        shown["required"] = [key for key in schema["required"] if key not in bind.arguments]
    return shown


def bound_arguments(bind: Bind, caller: ToolContext) -> Json:
    """Return the bound values, to be merged as `arguments | bound_arguments(...)`."""
    return bound(bind.arguments, caller)


def bound_headers(bind: Bind, caller: ToolContext) -> dict[str, str]:
    return {name: header_value(name, value) for name, value in bound(bind.headers, caller).items()}


def bound(origins: Mapping[str, str], caller: ToolContext) -> Json:
    """Look up each name's origin, such as `user` or `context.account`, in the caller."""
    return {name: _read(origin, caller) for name, origin in origins.items()}


def header_value(name: str, value: Any) -> str:
    """Return a value as header text, or raise `ToolError` if HTTP can't carry it.

    Cleaning the value instead could give two users the same name.
    """
    text = plain(value)
    if not re.fullmatch(r"[ -~]*", text) or text != text.strip():
        raise ToolError(
            f"The header {name} can hold only printable ASCII, with no space at either end. "
            "The call was not made."
        )
    return text


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _read(origin: str, caller: ToolContext) -> Any:
    field, *keys = origin.split(".")
    value = getattr(caller, field)
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    if value is None or value == "":
        raise ToolError(f"This tool needs the run's {origin}, which is not set. It was not called.")
    return value
