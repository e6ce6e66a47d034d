"""Finds the files in an operation's body, and loads them from the session's workspace.

Where the API takes a file, the model gives the file's path.
"""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from stepwell.errors import ToolError
from stepwell.files import BINARY, File
from stepwell.project.dialects import COMBINATORS
from stepwell.project.sections.attachments import MAX_BYTES
from stepwell.text import Json
from stepwell.tools.rest.operation import Body, is_json
from stepwell.tools.rest.schemas import Schemas
from stepwell.tools.workspace import Workspace, missing, normalise

_PATH = "The path of a file in the workspace, such as an attachment's name. The file is uploaded."


def file_type(schema: Any) -> str | None:
    """Return the media type that a file declares, "" for none, or None if this is no file."""
    if not isinstance(schema, dict) or "contentEncoding" in schema:
        return None
    declared = str(schema.get("contentMediaType") or "")
    if schema.get("format") == "binary" or schema.get("type") == "file":
        return declared
    if declared and declared != "text/plain" and not is_json(declared):
        return declared
    return next((it for it in map(file_type, _parts(schema)) if it is not None), None)


def path_schema(original: Any) -> Json:
    about = original.get("description") if isinstance(original, dict) else None
    return {"type": "string", "description": f"{about or ''} {_PATH}".strip()}


def with_paths(schemas: Schemas, form: Any, encoding: Json, found: dict[str, str]) -> Any:
    """Return a form's schema with paths for its files, and add their media types to `found`."""
    if not isinstance(form, dict):
        return form
    shown = dict(form)
    for key in form.keys() & {*COMBINATORS}:
        shown[key] = [with_paths(schemas, it, encoding, found) for it in form[key]]
    for name, node in (form.get("properties") or {}).items():
        field = schemas.opened(node)
        if not isinstance(field, dict):
            continue
        array = next((it for it in (field, *_parts(field)) if "items" in it), None)
        single = array["items"] if array else field
        encoded_as = str((encoding.get(name) or {}).get("contentType") or "")
        declared = file_type(single)
        # OpenAPI 3.1 may give a file an empty schema, and only its encoding a type.
        if declared is None and _is_untyped(single):
            declared = file_type({"contentMediaType": encoded_as})
        if declared is None or field.get("readOnly") is True:
            continue
        found[name] = encoded_as or declared
        path = path_schema(field)
        if array:
            counts = {key: array[key] for key in ("minItems", "maxItems") if key in array}
            path = {"type": "array", "items": path, **counts}
        shown["properties"] = shown["properties"] | {name: path}
    return shown


def is_file_body(media_type: str, schema: Any) -> bool:
    """Return whether a body that can't be sent as JSON, a form or text is one file."""
    is_bytes = _is_untyped(schema) or (isinstance(schema, dict) and schema.get("type") == "string")
    return is_bytes and not media_type.lower().startswith("multipart/")


async def with_files(body: Body, content: Any, workspace: Workspace) -> Any:
    """Return the body's content with a `File` in place of each path."""
    total = 0

    async def load(path: Any, accepted: str) -> File:
        nonlocal total
        if not isinstance(path, str):
            raise ToolError("A file is given by its path in the workspace. Nothing was sent.")
        file = await workspace.file(normalise(path))
        if file is None:
            raise missing(path, await workspace.files())
        total += len(file.data)
        if total > MAX_BYTES:
            raise ToolError(f"A request may upload {MAX_BYTES:,} bytes at most. Nothing was sent.")
        media_type = _sent_type(file.media_type or BINARY, accepted, is_whole_body=body.is_file)
        return replace(file, name=PurePosixPath(file.name).name, media_type=media_type)

    if body.is_file:
        return None if content is None else await load(content, body.media_type)
    if not isinstance(content, dict):
        return content
    loaded = dict(content)
    for name, accepted in body.files.items():
        value = content.get(name)
        if isinstance(value, list):
            loaded[name] = [await load(path, accepted) for path in value]
        elif value is not None:
            loaded[name] = await load(value, accepted)
    return loaded


def _sent_type(own: str, accepted: str, *, is_whole_body: bool) -> str:
    """Return the file's own type, unless it is unknown or the API asks for plain bytes."""
    choices = [it.strip() for it in accepted.split(",") if it.strip()]
    if any(fnmatchcase(own, it.lower()) for it in choices):
        return own
    if is_whole_body and BINARY in choices:
        return BINARY
    is_certain = len(choices) == 1 and "*" not in accepted
    return choices[0] if is_certain and (is_whole_body or own == BINARY) else own


def _parts(schema: Json) -> list[Json]:
    return [it for key in COMBINATORS for it in schema.get(key) or () if isinstance(it, dict)]


def _is_untyped(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.keys() <= {"title", "description"}
