"""Builds grammars that hold the model's output to a JSON schema."""

import json
from typing import Any

from stepwell_infra.local.model.request import Schema

# A tiny model fills any room that it is given: with more keys, more items, or endless spaces.
_BOUNDS: dict[str, Schema] = {
    "properties": {"additionalProperties": False},
    "items": {"maxItems": 20},
}
_LAYOUT = {"whitespace_flexible": False, "key_separator": ": ", "item_separator": ", "}
_BY_NAME = {"properties", "$defs", "definitions"}
_NESTED = {"items", "prefixItems", "anyOf", "oneOf", "additionalProperties"}
_SIMPLE = _BY_NAME | {"type", "required", "items", "enum", "const", "anyOf", "$ref"}


def for_json(schema: Schema, lead: str = "") -> list[str]:
    """Return grammars to try in order: the whole schema, its simple keywords, then any object."""
    schemas = _bounded(schema, simple=False), _bounded(schema, simple=True), {"type": "object"}
    start = f"start: {json.dumps(lead)} value" if lead else "start: value"
    return [f"{start}\nvalue: %json {json.dumps(s | {'x-guidance': _LAYOUT})}" for s in schemas]


def _bounded(schema: Any, simple: bool) -> Any:
    if isinstance(schema, list):
        return [_bounded(item, simple) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {k: _within(k, v, simple) for k, v in schema.items() if k in _SIMPLE or not simple}
    for keyword, bound in _BOUNDS.items():
        if keyword in kept:
            kept = bound | kept
    return kept


def _within(keyword: str, value: Any, simple: bool) -> Any:
    if keyword in _BY_NAME and isinstance(value, dict):
        return {name: _bounded(schema, simple) for name, schema in value.items()}
    return _bounded(value, simple) if keyword in _NESTED else value
