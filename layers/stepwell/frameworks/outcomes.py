"""Converts how a tool ended to the JSON that the journal holds, and back.

The `data` of a result has up to three pickles. `value` is dropped if anything rewrites the text,
`data` is the adapter's, and `changes` is what the tool did to the agent's state.
"""

from collections.abc import Collection
from dataclasses import replace

from stepwell.errors import ToolError
from stepwell.frameworks.adapter import ToolOutcome
from stepwell.frameworks.state import can_pickle, pickled, unpickled
from stepwell.redaction import redact
from stepwell.text import Json, clean
from stepwell.tools.files import within_limits
from stepwell.tools.spec import PREVIEW_CHARACTERS, ToolResult, text_digest


def encode(ending: ToolOutcome | Exception, *, credentials: Collection[str] = ()) -> ToolResult:
    """Raises what pickle raises if the outcome's `data` can't be stored."""
    error = None
    if isinstance(ending, ToolError):
        ending = ToolOutcome(ending.message, is_error=True)
    elif isinstance(ending, Exception):
        error, ending = ending, ToolOutcome(f"{type(ending).__name__}: {ending}", is_error=True)
    text = clean(ending.text)
    value = ending.value if can_pickle(ending.value) else None
    data: Json = {} if ending.data is None else {"data": pickled(ending.data)}
    is_long = len(text) > PREVIEW_CHARACTERS  # The journal will have only its first page.
    if value is not None or error is not None or is_long:
        data |= {"value": pickled((text if is_long else None, value, error))}
        data |= {"value_of": text_digest(text)}
    files = tuple(replace(it, name=redact(it.name)) for it in ending.files)
    return within_limits(
        ToolResult(redact(text, credentials), ending.is_error, files, data or None)
    )


def decode(result: Json) -> ToolOutcome | Exception:
    data = result.get("data") or {}
    text, value, error = unpickled(data["value"]) if "value" in data else (None, None, None)
    if isinstance(error, Exception):
        return error
    return ToolOutcome(
        text or result["content"],
        is_error=result["is_error"],
        value=value,
        data=unpickled(data["data"]) if "data" in data else None,
    )
