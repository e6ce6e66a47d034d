"""Reads one OpenAPI operation into a tool's parameter schema and the `Operation` that sends it."""

from collections.abc import Iterator
from typing import Any

from stepwell.project.config import Api
from stepwell.project.schemas import check_schema
from stepwell.project.sections.auth import Bind
from stepwell.text import Json
from stepwell.tools.binding import hide
from stepwell.tools.rest.operation import (
    FORM,
    MULTIPART,
    PLACEHOLDER,
    Body,
    Operation,
    Parameter,
    is_json,
)
from stepwell.tools.rest.schemas import Schemas, follow, literal

_OUR_HEADERS = {
    "accept",
    "accept-encoding",
    "authorization",
    "content-length",
    "content-type",
    "host",
    "idempotency-key",
    "transfer-encoding",
}


class Reading:
    """One parsed operation. The constructor raises `ValueError` if it cannot be a tool."""

    def __init__(self, document: Json, api: Api, item: Json, path: str, method: str) -> None:
        self._document, self._api, self._item = document, api, item
        self._node: Json = item[method]
        self._schemas = Schemas(document)
        self._properties: Json = {}
        self._required: list[str] = []
        body = self._body()
        parameters = [self._parameter(node) for node in self._declared(path)]
        used = {it.name for it in parameters} | set(body.bound if body else [])
        bound = {name: origin for name, origin in api.bind.arguments.items() if name in used}
        self.operation = Operation(
            method=method.upper(),
            path=path,
            parameters=parameters,
            body=body,
            server=self._server(),
            bind=Bind(arguments=bound, headers=api.bind.headers),
            reserved=[name for name in api.bind.arguments if name not in used],
        )
        self.parameters = self._schema()
        check_schema(self.parameters)

    @property
    def description(self) -> str:
        texts = (str(self._node.get(key) or "").strip() for key in ("summary", "description"))
        described = "\n".join(dict.fromkeys(filter(None, texts)))
        return described or f"{self.operation.method} {self.operation.path}"

    def _schema(self) -> Json:
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        definitions = self._schemas.definitions()
        schema |= {"$defs": definitions} if definitions else {}
        return {**schema, "additionalProperties": False}

    def _declared(self, path: str) -> Iterator[Json]:
        listed = [*(self._item.get("parameters") or []), *(self._node.get("parameters") or [])]
        implied = [{"name": name, "in": "path"} for name in PLACEHOLDER.findall(path)]
        nodes = [follow(self._document, node) for node in (*implied, *listed)]
        fixed = _OUR_HEADERS | {it.lower() for it in (*self._api.headers, *self._api.bind.headers)}
        for (place, name), node in {(it["in"], it["name"]): it for it in nodes}.items():
            if place not in ("path", "query", "header", "cookie"):
                raise ValueError(f"its parameter {name!r} is in {place!r}, which is no place")
            if place != "header" or name.lower() not in fixed:
                yield node

    def _parameter(self, node: Json) -> Parameter:
        name, place = node["name"], node["in"]
        argument = f"{name}_{place}" if name in self._properties else name
        holder = next(iter(node["content"].values())) if "content" in node else node
        if name not in self._api.bind.arguments:
            required = place == "path" or literal(node.get("required")) is True
            self._add(argument, holder.get("schema", {"type": "string"}), node, required)
        return _styled(name, argument, place, node)

    def _body(self) -> Body | None:
        node = follow(self._document, self._node.get("requestBody")) or {}
        if not (content := node.get("content")):
            return None
        required = literal(node.get("required")) is True
        if not (chosen := _media_type(content)):
            raise ValueError(f"its body is {', '.join(content)}, and not JSON, a form or text")
        declared, media_type = chosen
        media = content[declared] or {}
        bound: list[str] = []
        schema = self._hidden(self._schemas.opened(media.get("schema", {})), bound)
        is_list = isinstance(schema, dict) and schema.get("type") == "array"
        self._add("body", schema, node, required or is_list)
        encodings = media.get("encoding", {}).items()
        fields = {
            name: _styled(name, name, "query", it)
            for name, it in encodings
            if "style" in it or "explode" in it
        }
        return Body(media_type=media_type, bound=sorted(set(bound)), fields=fields)

    def _hidden(self, schema: Any, bound: list[str]) -> Any:
        """Return a schema without its bound fields, and add their names to `bound`."""
        if not isinstance(schema, dict):
            return schema
        # Swagger 2 documents put a boolean here.
        if not isinstance(schema.get("required", []), list):
            schema = {**schema, "required": []}
        names = [*schema.get("properties", {}), *schema.get("required", [])]
        bound += [name for name in names if name in self._api.bind.arguments]
        shown = hide(schema, self._api.bind)
        for key in {"allOf", "anyOf", "oneOf"} & {*schema}:
            shown[key] = [self._hidden(part, bound) for part in schema[key]]
        if "items" in schema:
            shown["items"] = self._hidden(schema["items"], bound)
        return shown

    def _add(self, argument: str, schema: Any, node: Json, required: bool) -> None:
        converted = self._schemas.convert(schema)
        if isinstance(converted, dict) and node.get("description"):
            converted["description"] = node["description"]
        self._properties[argument] = converted
        self._required += [argument] if required else []

    def _server(self) -> str | None:
        levels = (self._node, self._item, self._document)
        if not (server := next((it["servers"][0] for it in levels if it.get("servers")), None)):
            return None
        url: str = server["url"]
        for name, variable in server.get("variables", {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        return url if url.lower().startswith(("http://", "https://")) else None


def _styled(name: str, argument: str, place: Any, node: Json) -> Parameter:
    usual = "form" if place in ("query", "cookie") else "simple"
    style = node.get("style", "json" if any(map(is_json, node.get("content", ()))) else usual)
    explode = literal(node.get("explode", style == "form"))
    return Parameter(name=name, argument=argument, place=place, style=style, explode=explode)


def _media_type(content: Json) -> tuple[str, str] | None:
    """Choose the body's media type, and return it both as declared and as it will be sent."""
    plain = {declared: declared.partition(";")[0].strip().lower() for declared in content}
    choices = [
        *((it, "application/json" if "*" in it else it) for it in content if is_json(it)),
        *((it, "application/json") for it in content if it == "*/*"),
        *((it, kind) for kind in (FORM, MULTIPART) for it in content if plain[it] == kind),
        *((it, it) for it in content if plain[it].startswith("text/")),
    ]
    return choices[0] if choices else None
