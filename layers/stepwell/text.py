"""Text is cleaned once, where it enters, so that Postgres and every provider can hold it."""

import json
import math
import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL)


def clean(text: str) -> str:
    """Drop NULs, join surrogate pairs, and replace half a pair with U+FFFD."""
    if not _UNSTORABLE.search(text):
        return text
    return text.replace("\x00", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_json(value: Any) -> Any:
    """`clean` every string in a JSON value. NaN and infinity, which JSON lacks, become null."""
    match value:
        case str():
            return clean(value)
        case dict():
            return {clean_json(key): clean_json(item) for key, item in value.items()}
        case list() | tuple():
            return [clean_json(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value


def parse_json(text: str) -> Any:
    """The JSON value in a model's reply, which may be in a code fence."""
    fenced = None if text.lstrip().startswith(("{", "[", '"')) else _FENCED.search(text)
    try:
        return clean_json(json.loads(fenced[1] if fenced else text))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
