"""Reads one OpenAPI operation into a tool's parameter schema and the `Operation` that sends it."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

from stepwell.project.config import Api
from stepwell.project.dialects import literal
from stepwell.project.schemas import check_schema
from stepwell.project.sections.auth import Bind
from stepwell.text import Json
from stepwell.tools.binding import hide
from stepwell.tools.rest import swagger, uploads
from stepwell.tools.rest.operation import (
    FORM,
    MULTIPART,
    PLACEHOLDER,
    Body,
    Operation,
    Parameter,
    is_json,
)
from stepwell.tools.rest.schemas import Schemas, follow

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

    def __init__(
        self, document: Json, api: Api, *, path: str, item: Json, method: str, node: Json
    ) -> None:
        is_swagger = "swagger" in document
        self._document, self._api = document, api
        self._item = {} if is_swagger else item
        self._node = swagger.upgraded(document, item, node) if is_swagger else node
        self._schemas = Schemas(document)
        self._properties: Json = {}
        self._required: list[str] = []
        self._querystring: Body | None = None
        body = self._body()
        parameters = [self._parameter(node) for node in self._declared(path)]
        used = {it.name for it in parameters}
        used |= {name for it in (body, self._querystring) if it for name in it.bound}
        bound = {name: origin for name, origin in api.bind.arguments.items() if name in used}
        self.operation = Operation(
            method=method.upper(),
            path=path,
            parameters=parameters,
            body=body,
            querystring=self._querystring,
            server=None if api.base_url else self._server(),
            base_path=swagger.base_path(document) if is_swagger else "",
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

    @property
    def security(self) -> list[str]:
        """Return the names of the security schemes that a call may use, if it must use one."""
        choices = self._node.get("security", self._document.get("security"))
        if not isinstance(choices, list) or not all(it and isinstance(it, dict) for it in choices):
            return []
        return [name for choice in choices for name in choice]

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
        # A key that `base_url` sends is often declared as a parameter too.
        in_url = parse_qs((self._api.base_url or "").partition("?")[2]).keys()
        for (place, name), node in {(it["in"], it["name"]): it for it in nodes}.items():
            if place not in ("path", "query", "header", "cookie", "querystring"):
                raise ValueError(f"its parameter {name!r} is in {place!r}, which is no place")
            if place == "query" and name in in_url and name not in self._api.bind.arguments:
                continue
            if place != "header" or name.lower() not in fixed:
                yield node

    def _parameter(self, node: Json) -> Parameter:
        name, place = node["name"], node["in"]
        argument = f"{name}_{place}" if name in self._properties else name
        if place == "querystring":
            self._read_querystring(argument, node)
        elif name not in self._api.bind.arguments:
            holder = next(iter(node["content"].values())) if "content" in node else node
            schema = follow(self._document, holder).get("schema", {"type": "string"})
            required = place == "path" or literal(node.get("required")) is True
            self._add(argument, schema, node, required)
        return _styled(name, argument, place, node)

    def _read_querystring(self, argument: str, node: Json) -> None:
        if self._querystring:
            raise ValueError("it has two querystring parameters")
        self._querystring = self._content(argument, node)
        if self._querystring.media_type == MULTIPART:
            raise ValueError(f"its querystring is {MULTIPART}")
        if node["name"] in self._api.bind.arguments:
            del self._properties[argument]
            self._required = [name for name in self._required if name != argument]

    def _body(self) -> Body | None:
        node = follow(self._document, self._node.get("requestBody")) or {}
        return self._content("body", node) if node.get("content") else None

    def _content(self, argument: str, node: Json) -> Body:
        """Add the argument for a body or a querystring, and return how it is encoded."""
        content = node["content"]
        required = literal(node.get("required")) is True
        chosen = _media_type(content)
        if argument == "body":
            accepted = self._whole_file_types(content, chosen)
            if accepted:
                self._add(argument, uploads.path_schema(node), {}, required)
                return Body(media_type=", ".join(accepted), is_file=True)
            chosen = self._upload_form(content, chosen) or chosen
        if not chosen:
            raise ValueError(
                f"its {argument} is {', '.join(content)}, and not JSON, a form, text or a file"
            )
        declared, media_type = chosen
        media = follow(self._document, content[declared]) or {}
        bound: list[str] = []
        schema = self._hidden(self._schemas.opened(media.get("schema", {})), bound)
        files: dict[str, str] = {}
        if media_type == MULTIPART:
            schema = uploads.with_paths(self._schemas, schema, media.get("encoding") or {}, files)
        is_list = isinstance(schema, dict) and schema.get("type") == "array"
        self._add(argument, schema, node, required or is_list)
        encodings = (media.get("encoding") or {}).items()
        fields = {
            name: _styled(name, name, "query", it)
            for name, it in encodings
            if "style" in it or "explode" in it
        }
        return Body(media_type=media_type, bound=sorted(set(bound)), fields=fields, files=files)

    def _schema_of(self, media: Any) -> Any:
        return self._schemas.opened((follow(self._document, media) or {}).get("schema", {}))

    def _whole_file_types(self, content: Json, chosen: tuple[str, str] | None) -> list[str]:
        """Return the media types in which the body is one file, unless it has another form."""
        if chosen and uploads.file_type(self._schema_of(content[chosen[0]])) is None:
            return []
        schemas = {name: self._schema_of(media) for name, media in content.items()}
        return [
            name
            for name, schema in schemas.items()
            if uploads.is_file_body(name, {} if uploads.file_type(schema) is not None else schema)
        ]

    def _upload_form(self, content: Json, chosen: tuple[str, str] | None) -> tuple[str, str] | None:
        """Return the multipart form, if the chosen type has file fields that it cannot carry."""
        forms = [it for it in content if it.lower().startswith(MULTIPART)]
        if not (forms and chosen):
            return None
        files: dict[str, str] = {}
        uploads.with_paths(self._schemas, self._schema_of(content[chosen[0]]), {}, files)
        return (forms[0], MULTIPART) if files else None

    def _hidden(self, schema: Any, bound: list[str]) -> Any:
        """Return a schema without its bound fields, and add their names to `bound`."""
        if not isinstance(schema, dict):
            return schema
        # Older dialects put a boolean in `required`, and PHP encodes an empty map as a list.
        if not isinstance(schema.get("required", []), list):
            schema = {**schema, "required": []}
        if schema.get("properties") == []:
            schema = {**schema, "properties": {}}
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
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        return url if url.lower().startswith(("http://", "https://")) else None


def _styled(name: str, argument: str, place: Any, node: Json) -> Parameter:
    usual = "form" if place in ("query", "cookie") else "simple"
    style = node.get("style", "json" if any(map(is_json, node.get("content", ()))) else usual)
    explode = literal(node.get("explode", style in ("form", "cookie")))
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
