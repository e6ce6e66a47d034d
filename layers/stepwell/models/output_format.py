"""An `output_schema` as the provider's own structured output.

Providers hold a reply to only part of JSON Schema, and refuse the rest. So a schema is sent only if
it can be put in that part without losing an answer that matters, and bounds such as `minimum` are
left out of it. The whole schema is still stated in the instructions, and checked on the reply.
"""

from typing import Any

from stepwell.models.capabilities import capabilities
from stepwell.models.endpoint import Endpoint
from stepwell.text import Json

_KEPT = ("type", "description", "enum", "const")
_NOT_SUPPORTED = ("allOf", "not", "if", "patternProperties", "prefixItems", "dependentSchemas")
_MAX_DEPTH = 10
_MAX_NODES = 500


class _Unsupported(Exception):
    """The schema has a form that providers can't hold a reply to."""


def response_format(schema: Json, endpoint: Endpoint, *, has_tools: bool) -> Json | None:
    """The `response_format` to send, or None if the instructions must do alone."""
    if endpoint.model.startswith("local/"):
        return _format(schema)
    able = capabilities(endpoint.model)
    is_native = able.family in ("gpt", "claude") or endpoint.wire == "bedrock"
    is_native |= able.family == "gemini" and not has_tools  # Gemini refuses the two together.
    if not (able.json_schema and is_native):
        return None
    narrower = _Narrower(schema)
    try:
        narrowed = narrower.narrow(schema, depth=0)
    except _Unsupported:
        return None
    if narrowed.get("type") != "object":
        return None
    # OpenAI's strict mode has no optional properties. Without it, OpenAI still writes valid JSON.
    return _format(narrowed, strict=able.family != "gpt" or not narrower.has_optional)


def _format(schema: Json, **options: bool) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema, **options}}


class _Narrower:
    """Rewrites a schema with its references resolved and its objects closed."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0
        self.has_optional = False

    def narrow(self, node: Any, depth: int) -> Json:
        self._nodes += 1
        if not isinstance(node, dict) or depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            raise _Unsupported
        if any(keyword in node for keyword in _NOT_SUPPORTED):
            raise _Unsupported
        if "$ref" in node:
            beside = {key: value for key, value in node.items() if key != "$ref"}
            return self.narrow(self._target(node["$ref"]) | beside, depth + 1)
        narrowed = {key: node[key] for key in _KEPT if key in node}
        choices = node.get("anyOf") or node.get("oneOf")
        if choices and "type" not in node:
            return narrowed | {"anyOf": [self.narrow(choice, depth + 1) for choice in choices]}
        if choices or "type" not in node:
            raise _Unsupported
        if "object" in node["type"]:
            narrowed |= self._closed(node, depth)
        if "array" in node["type"]:
            narrowed["items"] = self.narrow(node.get("items"), depth + 1)
        return narrowed

    def _closed(self, node: Json, depth: int) -> Json:
        """An object whose keys are the model's to choose can't be closed."""
        properties, required = node.get("properties"), node.get("required", [])
        if not properties or node.get("additionalProperties", False) is not False:
            raise _Unsupported
        if set(required) - set(properties):
            raise _Unsupported
        self.has_optional |= len(required) < len(properties)
        return {
            "properties": {name: self.narrow(it, depth + 1) for name, it in properties.items()},
            "required": required,
            "additionalProperties": False,
        }

    def _target(self, reference: str) -> Json:
        section, _, name = reference.removeprefix("#/").partition("/")
        is_definition = section in ("$defs", "definitions")
        target = self._root.get(section, {}).get(name) if is_definition else None
        if not isinstance(target, dict):
            raise _Unsupported
        return target
