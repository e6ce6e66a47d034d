"""Converts an MCP result to text and files. Each file is mentioned at its place in the text."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from mcp_types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    EmbeddedResource,
    GetPromptResult,
    ImageContent,
    ReadResourceResult,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from stepwell.files import File, extension_of
from stepwell.models.prompt.images import image_type
from stepwell.text import clean, clean_json
from stepwell.tools.files import mention, tidied
from stepwell.tools.spec import PREVIEW_CHARACTERS, ToolResult

# Keys under which servers repeat their text as structured content.
_WRAPPERS = (["result"], ["content"])


def as_result(answer: CallToolResult | ReadResourceResult | GetPromptResult) -> ToolResult:
    match answer:
        case ReadResourceResult():
            return _joined(map(_part, answer.contents))
        case GetPromptResult():
            said = ((f"{message.role}:", _part(message.content)) for message in answer.messages)
            return _joined(part for pair in said for part in pair)
    parts = [_part(block) for block in answer.content]
    if _adds_to(answer.structured_content, parts):
        parts.append(json.dumps(clean_json(answer.structured_content), ensure_ascii=False))
    return _joined(parts, is_error=bool(answer.is_error))


def _joined(parts: Iterable[str | File], *, is_error: bool = False) -> ToolResult:
    listed = list(parts)
    if sum(len(_text(part)) + 1 for part in listed) > PREVIEW_CHARACTERS:
        # Files go first, so that cutting the result to a preview does not drop one.
        listed.sort(key=lambda part: isinstance(part, str))
    files = tuple(part for part in listed if isinstance(part, File))
    return ToolResult(clean("\n".join(map(_text, listed))), is_error, files)


def _text(part: str | File) -> str:
    return part if isinstance(part, str) else mention(part)


def _part(block: Any) -> str | File:
    match block:
        case TextContent(text=text) | TextResourceContents(text=text):
            return text
        case EmbeddedResource():
            return _part(block.resource)
        case ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case BlobResourceContents():
            return _blob(block)
        case ImageContent() | AudioContent():
            return _file(_decoded(block.data), block.mime_type, kind=block.type)
    return "[Content of an unknown kind is not shown.]"


def _blob(resource: BlobResourceContents) -> str | File:
    data = _decoded(resource.blob)
    if data and (resource.mime_type or "").startswith("text/"):
        with suppress(UnicodeDecodeError):
            return data.decode()
    name = unquote(re.split("[?#]", str(resource.uri))[0].rpartition("/")[2])
    return _file(data, resource.mime_type, kind="resource", name=name)


def _file(data: bytes, claimed: str | None, *, kind: str, name: str = "") -> str | File:
    """Return the content as a file. One that has no name with an extension is named by digest."""
    if not data:
        return f"[The server sent an empty or unreadable {kind}.]"
    if "." not in name:
        digest = hashlib.sha256(data).hexdigest()[:8]
        name = f"{kind}-{digest}{extension_of(image_type(data) or claimed)}"
    return tidied(File(name, data, claimed))


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""


def _adds_to(structured: Any, parts: list[str | File]) -> bool:
    """Return whether structured content adds to the text. Most servers send the same in both."""
    if structured is None or not any(parts):
        return structured is not None
    if isinstance(structured, dict) and list(structured) in _WRAPPERS:
        return False
    return all(_parsed(_text(part)) != structured for part in parts)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
