"""Describes a tool as providers require: with a legal name and a self-contained object schema."""

import hashlib
import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from stepwell.models.request import Tool
from stepwell.text import Json, clean_json

_LEGAL = re.compile(r"[a-zA-Z][a-zA-Z0-9_-]{0,63}")
_MAX_REFERENCES = 500  # Definitions that each use the next twice would grow without bound.
_MAX_DEPTH = 16
_COMBINATORS = ("allOf", "anyOf", "oneOf")
# Syntax that Python's `re` lacks. OpenAI refuses a whole request for one pattern that has it.
_ECMASCRIPT_ONLY = re.compile(r"\\[pPck]|\\u\{|\(\?<|(?<!\\)\[\^?\]")
_NOT_AT_ROOT = {*_COMBINATORS, "not", "enum", "$defs", "definitions", "$schema", "$id"}


@lru_cache(maxsize=4096)
def alias(name: str) -> str:
    """Return the tool's name as it is sent to a provider.

    The result depends on no other tool, so adding or removing a tool never changes a transcript.
    """
    plain = name.replace("/", "__")
    if _LEGAL.fullmatch(plain) and plain.replace("__", "/") == name:
        return plain
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"t{digest}_{re.sub(r'[^a-zA-Z0-9_-]', '_', plain)[-54:]}"


def offer(tool: Tool) -> Json:
    """Return the tool's entry for the `tools` of a Chat Completions request."""
    function = {
        "name": alias(tool.name),
        "description": tool.description.strip() or tool.name,
        "parameters": _parameters(json.dumps(tool.parameters)),
    }
    return {"type": "function", "function": function}


@lru_cache(maxsize=1024)
def _parameters(text: str) -> Json:
    """Flatten a schema to plain properties at its root, as providers require.

    Calls are still validated against the original schema.
    """
    original = clean_json(json.loads(text))
    schema = _Inliner(original).inline(original, ("#",))
    rest = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    return {**rest, "type": "object", "properties": _properties(schema)}


def _properties(schema: Any) -> Json:
    """Gather a schema's own properties and those of the schemas that it combines."""
    if not isinstance(schema, dict):
        return {}
    parts = [part for key in _COMBINATORS for part in _listed(schema.get(key))]
    combined = {name: it for part in parts for name, it in _properties(part).items()}
    own = schema.get("properties")
    return combined | own if isinstance(own, dict) else combined


def _describe_pattern(schema: Json) -> None:
    """Move a pattern that a provider may refuse into the schema's description."""
    pattern = schema.get("pattern")
    if isinstance(pattern, str) and _ECMASCRIPT_ONLY.search(pattern):
        del schema["pattern"]
        schema["description"] = f"{schema.get('description', '')} Must match /{pattern}/u.".strip()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class _Inliner:
    """Replaces each `$ref` by its target. Where that would never end, only the type is kept."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self.left = _MAX_REFERENCES

    def inline(self, node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [self.inline(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        skipped = ("$defs", "definitions") if node is self.root else ()
        schema = {key: self.inline(node[key], within) for key in node if key not in skipped}
        if isinstance(schema.get("$ref"), str):
            schema = self._follow(schema.pop("$ref"), within) | schema
        _describe_pattern(schema)
        if schema.get("type") == "array" or "array" in _listed(schema.get("type")):
            schema.setdefault("items", {})  # OpenAI refuses an array that has no `items`.
        return schema

    def _follow(self, reference: str, within: tuple[str, ...]) -> Any:
        target = self._target(reference)
        self.left -= 1
        if reference in within or self.left < 0 or len(within) > _MAX_DEPTH:
            return {key: target[key] for key in ("type", "description") if key in target}
        return self.inline(target, (*within, reference))

    def _target(self, reference: str) -> Json:
        """Resolve a local pointer. Any other reference allows any value, and is never fetched."""
        start, *path = unquote(reference).split("/")
        node: Any = self.root if start == "#" else None
        for step in path:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            key = step.replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}
