"""JSON Schema checks. A `$ref` is looked up inside its own schema, and nothing is ever fetched.

Callers, tenants and MCP servers supply schemas, and a short one can describe years of work. So a
check runs in this process only if it is certain to be cheap, and otherwise in a worker process
under a time limit.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from stepwell import isolation

T = TypeVar("T")

# A check gets CHECK_SECONDS of processor time, plus a second for each BYTES_PER_SECOND of value.
CHECK_SECONDS = 1.0
BYTES_PER_SECOND = 200_000
_REPEAT_SECONDS = 0.1  # In place of CHECK_SECONDS, for a schema that has run out of time before.

# Without these keywords, the work is at most the schema's size times the value's.
_COSTLY_KEYWORD = re.compile(r'"(pattern\w*|\$ref|\$\w+Ref|unevaluated\w+|uniqueItems)":')
_CHEAP_PRODUCT = 200_000
_CHEAP_SCHEMA_VALUES = 300

_slow_schemas: set[int] = set()  # By the hash of their text.


def check_schema(schema: dict[str, Any]) -> None:
    """Raise ValueError unless `schema` is valid and complete in itself."""
    _check(json.dumps(schema))


def standard_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a schema of any common dialect as JSON Schema 2020-12, or raise ValueError."""
    standard: dict[str, Any] = json.loads(_standard_text(json.dumps(schema)))
    return standard


def schema_problems(schema: dict[str, Any], value: Any) -> list[str]:
    """Return the errors in `value`, each with its field. Raise ValueError for a bad schema."""
    from stepwell.project.validators import problems

    text = json.dumps(schema)
    _check(text)
    try:
        size = len(json.dumps(value, default=repr, skipkeys=True))
        if len(text) * size <= _CHEAP_PRODUCT and not _COSTLY_KEYWORD.search(text):
            return problems(text, value)
        seconds = _REPEAT_SECONDS if hash(text) in _slow_schemas else CHECK_SECONDS
        return isolation.call(problems, text, value, seconds=seconds + size / BYTES_PER_SECOND)
    except RecursionError:
        return ["the value is nested too deeply"]
    except OverflowError:
        return ["a number is too large"]
    except isolation.LimitExceeded:
        _slow_schemas.add(hash(text))
        # The words leave out the limit, since they go into requests that a replay must repeat.
        return [
            "the value takes too long to check against the schema, so it may not match a pattern. "
            "If it is right, the schema's patterns or references must be made simpler"
        ]


def _check(text: str) -> None:
    if fault := _fault(text):
        raise ValueError(fault)


@lru_cache(maxsize=2048)
def _fault(text: str) -> str | None:
    """Return why the schema is unusable, or None."""
    from stepwell.project.validators import check_text

    try:
        _within_limits(check_text, text)
    except ValueError as error:
        return str(error)
    return None


@lru_cache(maxsize=512)
def _standard_text(text: str) -> str:
    from stepwell.project.validators import standard_text

    return _within_limits(standard_text, text)


def _within_limits(read: Callable[[str], T], text: str) -> T:
    """Return `read(text)` for a schema's text. Even compiling a pattern can take minutes."""
    values = text.count(",") + text.count("{")
    if values <= _CHEAP_SCHEMA_VALUES and '"pattern' not in text:
        return read(text)
    # jsonschema takes far longer over a byte of a schema than over a byte of a value.
    seconds = 2 * CHECK_SECONDS + min(8, 10 * len(text) / BYTES_PER_SECOND)
    try:
        return isolation.call(read, text, seconds=seconds)
    except isolation.LimitExceeded as error:
        raise ValueError(f"this JSON Schema is too complex: checking it takes {error}") from None
