"""Converts an OpenAPI document's schemas to JSON Schema. References to other files are refused."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepwell.project.dialects import COMBINATORS, KEYWORDS, Converter, Names, literal, pointed_at
from stepwell.text import Json

# Other keywords, such as `xml` and extensions, would cost tokens and tell a model nothing.
_KEPT = KEYWORDS - {"readOnly", "writeOnly", "$comment"}
_PARTS = {*COMBINATORS, "prefixItems"}


def follow(document: Json, node: Any) -> Any:
    """Resolve a `$ref`. Keys beside the reference override those of its target."""
    seen = set()
    while isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
        if reference in seen:
            raise ValueError(f"$ref {reference!r} leads only to itself")
        seen.add(reference)
        target = _target(document, reference)
        beside = {key: value for key, value in node.items() if key != "$ref"}
        node = target | beside if isinstance(target, dict) else target
    return node


class Schemas(Converter):
    """Converts the schemas of one tool, without their `readOnly` properties."""

    def opened(self, node: Any, within: tuple[Any, ...] = ()) -> Any:
        """Inline the references to a schema's own fields, so that bound ones can be hidden."""
        if not isinstance(node, dict) or node in within:
            return node
        schema, within = follow(self.document, node), (*within, node)
        if not isinstance(schema, dict):
            return schema
        schema = {key: it for key, it in schema.items() if it is not None or key == "const"}
        parts = {key: [self.opened(it, within) for it in schema[key]] for key in _PARTS & {*schema}}
        items = {"items": self.opened(schema["items"], within)} if "items" in schema else {}
        return schema | parts | items

    def target(self, reference: str, node: Json) -> Any:
        follow(self.document, {"$ref": reference})  # This refuses a reference to itself.
        return _target(self.document, reference)

    def keeps(self, keyword: str) -> bool:
        return keyword in _KEPT

    def unsent(self, node: Any) -> Names:
        """Return the properties that are `readOnly` in a schema or in any that it inherits from.

        A property also counts if it is `readOnly` in every one of the schema's alternatives.
        """
        names = self._read_only(node)
        for part in self._family(node):
            for choices in filter(None, (part.get("oneOf"), part.get("anyOf"))):
                names |= frozenset.intersection(*map(self._read_only, choices))
        return names

    def inherited(self, target: Any, omitted: Names) -> Names:
        mentioned = set()
        for part in self._family(target, through=COMBINATORS) if omitted else ():
            required = part.get("required")
            mentioned |= {*_properties(part), *(required if isinstance(required, list) else ())}
        return (omitted & mentioned) - self.unsent(target)

    def _read_only(self, node: Any) -> Names:
        return frozenset(
            name
            for part in self._family(node)
            for name, field in _properties(part).items()
            if any(literal(it.get("readOnly")) is True for it in self._family(field))
        )

    def _family(self, node: Any, through: Sequence[str] = ("allOf",)) -> Iterator[Json]:
        """Yield a schema and all that it includes, by `$ref` or by the keywords in `through`."""
        waiting, seen = [node], set()
        while waiting:
            part = waiting.pop()
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                waiting += [it for key in through for it in part.get(key) or ()]
                if isinstance(part.get("$ref"), str):
                    waiting.append(_target(self.document, part["$ref"]))


def _properties(schema: Json) -> Json:
    fields = schema.get("properties")
    return fields if isinstance(fields, dict) else {}


def _target(document: Json, reference: str) -> Any:
    address, _, pointer = reference.partition("#")
    if address not in ("", document.get("$self")):
        raise ValueError(f"$ref {reference!r} is in another file. Bundle the document into one")
    try:
        if pointer.startswith("/"):
            return pointed_at(document, pointer)
    except LookupError:
        pass
    raise ValueError(f"$ref {reference!r} leads nowhere")
