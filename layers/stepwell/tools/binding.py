"""A bound value is hidden from the model, replaces whatever it sent, and is never left out."""

import json
import re
from collections.abc import Mapping
from typing import Any

from stepwell.errors import ToolError
from stepwell.project.sections.auth import Bind
from stepwell.text import Json
from stepwell.tools.context import ToolContext


def hide(schema: Json, bind: Bind) -> Json:
    """A tool's parameters as the model sees them."""
    shown = dict(schema)
    if "properties" in schema:
        properties = schema["properties"].items()
        shown["properties"] = {key: value for key, value in properties if key not in bind.arguments}
    if "required" in schema:
        shown["required"] = [key for key in schema["required"] if key not in bind.arguments]
    return shown


def bound_arguments(bind: Bind, caller: ToolContext) -> Json:
    """Lay these over the model's arguments: `arguments | bound_arguments(...)`."""
    return bound(bind.arguments, caller)


def bound_headers(bind: Bind, caller: ToolContext) -> dict[str, str]:
    return {name: header_value(name, value) for name, value in bound(bind.headers, caller).items()}


def bound(origins: Mapping[str, str], caller: ToolContext) -> Json:
    return {name: _read(origin, caller) for name, origin in origins.items()}


def header_value(name: str, value: Any) -> str:
    """Refused rather than mended, or two users' names could become one."""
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
