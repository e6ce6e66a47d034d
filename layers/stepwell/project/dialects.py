"""Rewrites a schema that someone else wrote as JSON Schema 2020-12, which providers require.

Schemas often mix drafts 3 to 2019-09 with OpenAPI's keywords, whatever their `$schema` says, so
each keyword is read by its form. A constraint that can't be read is dropped, since the tool's
server checks its own arguments. The work has no time limit: for a schema from outside the project,
call `standard_schema` in `project.schemas`.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from stepwell.project.patterns import is_pythons, readable
from stepwell.text import Json

Names = frozenset[str]

_NUMBERS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_COUNTS = {
    f"{end}{of}" for end in ("min", "max") for of in ("Length", "Items", "Properties", "Contains")
}
_FLAGS = {"uniqueItems", "readOnly", "writeOnly", "deprecated"}
_TEXTS = {"title", "description", "format", "$comment", "contentEncoding", "contentMediaType"}
_VALUES = {"const", "default"}
_SCHEMAS = {"items", "additionalProperties", "contains", "propertyNames", "not", "if"}
_SCHEMAS |= {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
COMBINATORS = ("allOf", "anyOf", "oneOf")
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
KEYWORDS = {*_NUMBERS, *_COUNTS, *_FLAGS, *_TEXTS, *_VALUES, *_SCHEMAS, *_NAMED_SCHEMAS}
KEYWORDS |= {*COMBINATORS, "type", "enum", "examples", "pattern", "required", "dependentRequired"}
KEYWORDS |= {"prefixItems", "then", "else"}
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_IDENTIFIERS = ("$id", "id", "$anchor", "$dynamicAnchor")
# These are rewritten as other keywords, or mean nothing once every reference is resolved.
_REPLACED = {*_REFERENCES, *_IDENTIFIERS, "$schema", "$vocabulary", "$recursiveAnchor", "$defs"}
_REPLACED |= {"definitions", "dependencies", "additionalItems", "example", "nullable", "x-nullable"}
_BESIDE_AN_OLD_REFERENCE = {"$ref", "nullable", "default", "examples", *_TEXTS}
_TYPE_NAMES = {
    **dict.fromkeys(("int", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    "str": "string",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
    "none": "null",
}


def literal(value: Any) -> Any:
    """Unquote a number or a boolean. Published documents often have `"required": "false"`."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def pointed_at(root: Any, pointer: str) -> Any:
    """Follow a JSON Pointer such as `#/$defs/Pet`, or raise LookupError."""
    try:
        for step in unquote(pointer).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            root = root[int(key) if isinstance(root, list) else key]
    except (TypeError, ValueError):
        raise LookupError(pointer) from None
    return root


class Converter:
    """Converts the schemas in a document. What they refer to is gathered in `definitions`.

    Every reference is redirected to `$defs`, since rewriting moves its target.
    """

    def __init__(self, document: Json) -> None:
        self.document = document
        self._ignores_beside_reference = "/draft-0" in str(document.get("$schema"))
        self._names: dict[tuple[int, Names], str] = {}
        self._waiting: list[tuple[str, Any, Names]] = []
        self._dropped_patterns = 0

    def whole(self) -> Json:
        schema, definitions = self.convert(self.document), self.definitions()
        return {**schema, "$defs": definitions} if definitions else schema

    def convert(self, node: Any, omitted: Names = frozenset()) -> Any:
        """Convert one schema, without the properties that are named in `omitted`."""
        node = literal(node)
        if isinstance(node, bool):
            return node
        if node is None or node == []:  # PHP encodes an empty map as a list.
            return {}
        if isinstance(node, str):
            node = {"type": node}
        if not isinstance(node, dict):
            raise ValueError(f"{node!r:.60} stands where a schema should be")
        omitted |= self.unsent(node)
        given = self._given(node)
        schema = dict(self._keywords(_respelled(given), omitted))
        for key in _REFERENCES:
            if isinstance(given.get(key), str):
                schema["$ref"] = self._reference(self.target(given[key], node), given[key], omitted)
        return _nullable(schema) if _is_set(given, "nullable", "x-nullable") else schema

    def definitions(self) -> Json:
        found = {}
        while self._waiting:
            name, target, omitted = self._waiting.pop()
            found[name] = self.convert(target, omitted)
        return found

    def unsent(self, node: Any) -> Names:
        """Return the properties that a request omits. Only OpenAPI has any."""
        return frozenset()

    def inherited(self, target: Any, omitted: Names) -> Names:
        """Return the omitted properties that change a reference's target."""
        return omitted

    def keeps(self, keyword: str) -> bool:
        return True

    def target(self, reference: str, node: Json) -> Any:
        """Return what a reference in `node` leads to. Nothing is ever fetched."""
        address, _, fragment = reference.partition("#")
        bases = list(self._named(address) if address else self._bases(node))
        if fragment and not fragment.startswith("/"):
            for anchored in self._named(fragment) if bases else ():
                return anchored
            bases = []
        # Generators that move from one draft to the next often rename only the section.
        renamed = re.sub(r"^/definitions/", "/$defs/", fragment)
        for pointer in (fragment, renamed, re.sub(r"^/\$defs/", "/definitions/", fragment)):
            for base in bases:
                with suppress(LookupError):
                    return pointed_at(base, pointer)
        raise ValueError(f"$ref {reference!r} is not in this schema")

    def _bases(self, node: Json) -> list[Json]:
        """Return the schemas that a pointer may start from, with the specified one first.

        The others are for a schema that was pasted into another together with its own `$defs`.
        """
        enclosing = [node]
        while id(enclosing[-1]) in self._parents:
            enclosing.append(self._parents[id(enclosing[-1])][1])
        resources = [it for it in enclosing if str(it.get("$id", "#"))[:1] != "#"]
        return [*resources, self.document, *enclosing]

    def _named(self, name: str) -> Iterator[Json]:
        for node in (self.document, *(child for child, _ in self._parents.values())):
            for given in (node.get(key) for key in _IDENTIFIERS):
                if isinstance(given, str) and f"/{given.strip('#')}".endswith(f"/{name}"):
                    yield node

    @cached_property
    def _parents(self) -> dict[int, tuple[Json, Json]]:
        """Each object in the document with the nearest one around it, by the object's identity."""
        found: dict[int, tuple[Json, Json]] = {}
        waiting = [(child, self.document) for child in self.document.values()]
        while waiting:
            node, parent = waiting.pop()
            if isinstance(node, dict):
                found[id(node)] = node, parent
                waiting += [(child, node) for child in node.values()]
            elif isinstance(node, list):
                waiting += [(child, parent) for child in node]
        return found

    def _reference(self, target: Any, reference: str, omitted: Names) -> str:
        if target is self.document:
            return "#"
        key = id(target), self.inherited(target, omitted)
        if key not in self._names:
            name = re.sub(r"\W", "_", reference.rpartition("/")[2], flags=re.ASCII)
            is_taken = name in self._names.values()
            self._names[key] = f"{name}-{len(self._names)}" if is_taken else name
            self._waiting.append((self._names[key], target, key[1]))
        return f"#/$defs/{self._names[key]}"

    def _given(self, node: Json) -> Json:
        """Return the keywords that have an effect. Go and Java write null for an unset one."""
        given = {key: it for key, it in node.items() if it is not None or key in _VALUES}
        if self._ignores_beside_reference and "$ref" in node and node is not self.document:
            return {key: it for key, it in given.items() if key in _BESIDE_AN_OLD_REFERENCE}
        return given

    def _keywords(self, node: Json, omitted: Names) -> Iterator[tuple[str, Any]]:
        for key, value in node.items():
            if key in _REPLACED or not self.keeps(key):
                continue
            dropped = self._dropped_patterns
            converted = self._value(key, value, omitted)
            is_looser = self._dropped_patterns > dropped
            # Under these keywords, a schema that allows more would refuse valid arguments.
            if key == "oneOf" and (is_looser or "discriminator" in node) and "anyOf" not in node:
                key = "anyOf"
            if key in ("not", "if") and is_looser:
                continue
            if converted is not None or (key in _VALUES and value is None):
                yield key, converted

    def _value(self, key: str, value: Any, omitted: Names) -> Any:
        """Convert one keyword's value. None means that the keyword is dropped."""
        if key in _SCHEMAS:
            return self.convert(value)
        if key in ("then", "else"):
            return self.convert(value, omitted)
        if key in COMBINATORS:
            return [self.convert(it, omitted) for it in _list(key, value)] or None
        if key == "prefixItems":
            return [self.convert(it) for it in _list(key, value)] or None
        if key in _NAMED_SCHEMAS:
            named = _mapping(key, value).items()
            return {name: self.convert(it) for name, it in named if name not in omitted}
        if key == "required":
            return [name for name in value if name not in omitted]
        if key == "pattern":
            pattern = readable(value) if isinstance(value, str) else None
            self._dropped_patterns += pattern is None
            return pattern
        return _simple(key, value)


def _simple(key: str, value: Any) -> Any:
    """Convert the value of a keyword that holds no schema, or return None to drop it."""
    if key == "type":
        return _types(value)
    if key in _NUMBERS or key in _COUNTS:
        return _number(key, literal(value))
    if key in _FLAGS:
        return literal(value) is True
    if key in _TEXTS:
        return value if isinstance(value, str) else None
    if key in ("enum", "examples") and not (isinstance(value, list) and value):
        return None
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:  # Python's encoder writes `Infinity`, which is not JSON.
        return None
    return value


def _types(value: Any) -> Any:
    given = [str(it).strip().lower() for it in (value if isinstance(value, list) else [value])]
    names = list(dict.fromkeys(_TYPE_NAMES.get(it, it) for it in given))
    if not names or {"any", ""} & {*names}:
        return None
    return names if isinstance(value, list) else names[0]


def _number(key: str, value: Any) -> int | float | None:
    if type(value) is not int and not (type(value) is float and math.isfinite(value)):
        return None
    if key in _COUNTS:
        return int(value) if value >= 0 else None
    return None if key == "multipleOf" and value <= 0 else value


def _respelled(given: Json) -> Json:
    """Replace the keywords of older dialects in one schema, but not in the schemas inside it."""
    node = dict(given)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if _is_set(node, flag) and bound in node:
            node[flag] = node.pop(bound)
    if "example" in node and not isinstance(node.get("examples"), list):
        node["examples"] = [node["example"]]
    for respell in (_respell_tuple, _respell_required, _respell_dependencies, _respell_patterns):
        respell(node)
    return node


def _respell_tuple(node: Json) -> None:
    if isinstance(node.get("items"), list) and node["items"]:
        node["prefixItems"] = node.pop("items")
        node |= {"items": node["additionalItems"]} if "additionalItems" in node else {}
    if node.get("items") is False:  # Providers want `items` to be an object.
        del node["items"]
        length = len(_list("prefixItems", node.get("prefixItems", [])))
        most = _number("maxItems", literal(node.get("maxItems")))
        node["maxItems"] = length if most is None else min(length, most)


def _respell_required(node: Json) -> None:
    """List the required properties. Draft 3 says `required: true` in the property itself."""
    listed = literal(node.get("required"))
    listed = [listed] if isinstance(listed, str) else listed
    fields = _mapping("properties", node.get("properties", {})).items()
    marked = [name for name, it in fields if isinstance(it, dict) and _is_set(it, "required")]
    if isinstance(listed, list) or marked:
        names = [*(listed if isinstance(listed, list) else ()), *marked]
        node["required"] = list(dict.fromkeys(map(str, names)))
    else:
        node.pop("required", None)


def _respell_dependencies(node: Json) -> None:
    for name, needs in _mapping("dependencies", node.get("dependencies", {})).items():
        needs = [needs] if isinstance(needs, str) else needs
        key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        node[key] = {**_mapping(key, node.get(key, {})), name: needs}


def _respell_patterns(node: Json) -> None:
    """Allow any property if some are named by a pattern that jsonschema could not compile."""
    patterns = _mapping("patternProperties", node.get("patternProperties", {}))
    if not all(map(is_pythons, patterns)):
        node["patternProperties"] = {key: it for key, it in patterns.items() if is_pythons(key)}
        node.pop("additionalProperties", None)
        node.pop("unevaluatedProperties", None)


def _nullable(schema: Json) -> Json:
    if "type" not in schema or {"enum", "const", "$ref", "not", *COMBINATORS} & {*schema}:
        return {"anyOf": [schema, {"type": "null"}]}
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return schema | {"type": list(dict.fromkeys([*types, "null"]))}


def _is_set(node: Json, *flags: str) -> bool:
    return any(literal(node.get(flag)) is True for flag in flags)


def _list(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{key} should be a list")
    return value


def _mapping(key: str, value: Any) -> Json:
    if value == []:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"{key} should be an object")
    return value
