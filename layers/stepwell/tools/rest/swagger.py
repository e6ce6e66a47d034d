"""Rewrites a Swagger 2.0 operation in the form that OpenAPI 3 gives it.

Schemas stay where they are in the document, so references to `#/definitions` still resolve.
"""

from typing import Any

from stepwell.project.dialects import literal
from stepwell.text import Json
from stepwell.tools.rest.operation import FORM, MULTIPART
from stepwell.tools.rest.schemas import follow

# OpenAPI 3 has no style for `tsv`, so `tabDelimited` is Stepwell's own.
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_NOT_OF_THE_SCHEMA = {
    "name",
    "in",
    "required",
    "description",
    "collectionFormat",
    "allowEmptyValue",
}


def upgraded(document: Json, item: Json, node: Json) -> Json:
    """Return the operation `node`, with the parameters of its path `item` among its own."""
    listed = [*(item.get("parameters") or []), *(node.get("parameters") or [])]
    followed = [follow(document, it) for it in listed]
    parameters = list({(it["in"], it["name"]): it for it in followed}.values())
    consumes = node.get("consumes", document.get("consumes")) or []
    consumes = [consumes] if isinstance(consumes, str) else consumes
    return node | {
        "parameters": [_parameter(it) for it in parameters if it["in"] not in ("body", "formData")],
        "requestBody": _body(parameters, consumes),
        "servers": _servers(document, node),
    }


def base_path(document: Json) -> str:
    path = str(document.get("basePath") or "").strip().strip("/")
    return path and f"/{path}"


def _servers(document: Json, node: Json) -> list[Json]:
    if not document.get("host"):
        return []
    schemes = node.get("schemes") or document.get("schemes") or ["https"]
    scheme = "http" if "http" in schemes and "https" not in schemes else "https"
    host = str(document["host"]).strip().rstrip("/")
    origin = host if "://" in host else f"{scheme}://{host}"
    return [{"url": origin + base_path(document)}]


def _parameter(node: Json) -> Json:
    kept = {key: node[key] for key in ("name", "in", "required", "description") if key in node}
    return kept | {"schema": _schema(node)} | _style(node)


def _schema(node: Json) -> Any:
    schema = {key: value for key, value in node.items() if key not in _NOT_OF_THE_SCHEMA}
    if schema.get("type") != "array":
        return node.get("schema", schema)
    items = {
        key: it for key, it in (schema.get("items") or {}).items() if key != "collectionFormat"
    }
    if items.get("type") == "array":
        raise ValueError(f"its parameter {node['name']!r} is a list of lists")
    choices = schema.get("enum")
    if choices and not any(isinstance(it, list) for it in choices):  # They are meant for the items.
        items.setdefault("enum", schema.pop("enum"))
    return schema | {"items": items}


def _style(node: Json) -> Json:
    if node.get("type") != "array":
        return {}
    form = node.get("collectionFormat") or "csv"
    if form in _STYLES:
        return {"style": _STYLES[form], "explode": False}
    if form not in ("csv", "multi"):
        raise ValueError(f"its parameter {node['name']!r} has the collectionFormat {form!r}")
    return {"explode": form == "multi"}


def _body(parameters: list[Json], consumes: list[str]) -> Json | None:
    bodies = [it for it in parameters if it["in"] == "body"]
    fields = [it for it in parameters if it["in"] == "formData"]
    if bodies and fields:
        raise ValueError("it has both a body and formData parameters")
    if not bodies:
        return _form(fields, consumes) if fields else None
    media = {"schema": bodies[-1].get("schema", {})}
    return bodies[-1] | {"content": dict.fromkeys(consumes or ["application/json"], media)}


def _form(fields: list[Json], consumes: list[str]) -> Json:
    required = [it["name"] for it in fields if literal(it.get("required")) is True]
    has_files = any(
        "file" in (it.get("type"), (it.get("items") or {}).get("type")) for it in fields
    )
    sent = {it["name"]: it for it in fields}
    declared = {it.partition(";")[0].strip().lower() for it in consumes}
    is_multipart = has_files or (FORM not in declared and MULTIPART in declared)
    properties = {
        name: _schema(it) | {"description": it.get("description")} for name, it in sent.items()
    }
    schema = {"type": "object", "properties": properties, "required": required}
    media = {
        "schema": schema | {"additionalProperties": False},
        "encoding": {name: _style(it) for name, it in sent.items()},
    }
    return {"required": bool(required), "content": {MULTIPART if is_multipart else FORM: media}}
