"""Converts an OpenAPI document's schemas to JSON Schema. References to other files are refused."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from stepwell.text import Json

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_MANY = {"allOf", "anyOf", "oneOf", "prefixItems"}
_NAMED = {"properties", "patternProperties", "dependentSchemas"}
_WORDS = {"type", "enum", "const", "default", "description", "title", "format", "examples"}
_LITERALS = {
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "uniqueItems",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
}


def literal(value: Any) -> Any:
    """Unquote a number or a boolean. Published documents often have `"required": "false"`."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def follow(document: Json, node: Any) -> Any:
    """Resolve a `$ref`. Keys beside the reference override those of its target."""
    seen = set()
    while isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
        if reference in seen:
            raise ValueError(f"$ref {reference!r} leads only to itself")
        seen.add(reference)
        target = _target(document, reference)
        node = target | _without(node, "$ref") if isinstance(target, dict) else target
    return node


class Schemas:
    """Converts the schemas of one tool. What they refer to is gathered in `definitions`."""

    def __init__(self, document: Json) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._waiting: list[str] = []

    def convert(self, node: Any) -> Any:
        if isinstance(node := literal(node), bool):
            return node
        schema = {key: node[key] for key in node if key in _WORDS}
        schema |= {key: literal(node[key]) for key in node if key in _LITERALS}
        schema |= {key: self.convert(node[key]) for key in node if key in _ONE}
        schema |= {key: list(map(self.convert, node[key])) for key in node if key in _MANY}
        schema |= {key: self._each(node[key]) for key in node if key in _NAMED}
        schema |= _pattern(node) | self._required(node)
        if "$ref" in node:
            schema["$ref"] = f"#/$defs/{self._name(node['$ref'])}"
        return _modern(schema, node)

    def opened(self, node: Any, within: tuple[Any, ...] = ()) -> Any:
        """Inline the references to a schema's own fields, so that bound ones can be hidden."""
        if not isinstance(node, dict) or node in within:
            return node
        schema, within = follow(self._document, node), (*within, node)
        if not isinstance(schema, dict):
            return schema
        parts = {key: [self.opened(it, within) for it in schema[key]] for key in _MANY & {*schema}}
        items = {"items": self.opened(schema["items"], within)} if "items" in schema else {}
        return schema | parts | items

    def definitions(self) -> Json:
        found = {}
        while self._waiting:
            reference = self._waiting.pop()
            follow(self._document, {"$ref": reference})
            found[self._names[reference]] = self.convert(_target(self._document, reference))
        return found

    def _each(self, named: Json) -> Json:
        return {name: self.convert(it) for name, it in named.items() if not self._is_read_only(it)}

    def _required(self, node: Json) -> Json:
        if not isinstance(names := node.get("required"), list):
            return {}
        fields = node.get("properties", {})
        sent = [name for name in dict.fromkeys(names) if not self._is_read_only(fields.get(name))]
        return {"required": sent}

    def _is_read_only(self, node: Any) -> bool:
        schema = follow(self._document, node)
        return isinstance(schema, dict) and literal(schema.get("readOnly")) is True

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"\W", "_", reference.rpartition("/")[2], flags=re.ASCII)
            is_taken = name in self._names.values()
            self._names[reference] = f"{name}-{len(self._names)}" if is_taken else name
            self._waiting.append(reference)
        return self._names[reference]


def _modern(schema: Json, node: Json) -> Json:
    """Rewrite the keywords that OpenAPI defines differently from JSON Schema."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if not isinstance(schema.get("examples"), list):
        schema = _without(schema, "examples")
        schema |= {"examples": [node["example"]]} if "example" in node else {}
    if "discriminator" in node and "oneOf" in schema:  # Without it, several forms may fit.
        schema["anyOf"] = schema.pop("oneOf")
    if literal(node.get("nullable")) is not True:
        return schema
    if isinstance(schema.get("type"), str) and not {"enum", "$ref", *_MANY} & {*schema}:
        return schema | {"type": [schema["type"], "null"]}
    return {"anyOf": [schema, {"type": "null"}]}


def _pattern(node: Json) -> Json:
    """Keep a pattern that Python can compile. The server checks any other, such as `\\p{L}`."""
    with suppress(KeyError, re.error):
        return {"pattern": re.compile(node["pattern"]).pattern}
    return {}


def _target(document: Json, reference: str) -> Any:
    if not reference.startswith("#/"):
        raise ValueError(f"$ref {reference!r} is in another file. Bundle the document into one")
    node: Any = document
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"$ref {reference!r} leads nowhere") from None
    return node


def _without(node: Json, key: str) -> Json:
    return {name: value for name, value in node.items() if name != key}
