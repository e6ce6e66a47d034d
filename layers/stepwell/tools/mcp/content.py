"""Converts an MCP result to text and images for a model. Other content is replaced by a note."""

import base64
import json
from collections.abc import Iterable
from typing import Any

from mcp_types import (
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

from stepwell.models.messages import Image
from stepwell.models.prompt.images import read_image
from stepwell.text import clean, clean_json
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


def _joined(parts: Iterable[str | Image], *, is_error: bool = False) -> ToolResult:
    listed = list(parts)
    if sum(len(_text(part)) + 1 for part in listed) > PREVIEW_CHARACTERS:
        # Images go first, so that cutting the result to a preview does not drop one.
        listed.sort(key=lambda part: isinstance(part, str))
    images = tuple(part for part in listed if isinstance(part, Image))
    return ToolResult(clean("\n".join(map(_text, listed))), is_error, images)


def _text(part: str | Image) -> str:
    return part if isinstance(part, str) else part.mark


def _part(block: Any) -> str | Image:
    match block:
        case TextContent(text=text) | TextResourceContents(text=text):
            return text
        case EmbeddedResource():
            return _part(block.resource)
        case ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case BlobResourceContents():
            return _blob(block) or f"[{block.uri}: binary content, not shown]"
        case ImageContent() if image := read_image(_decoded(block.data)):
            return image
    return f"[{block.mime_type}: not shown]"


def _blob(resource: BlobResourceContents) -> str | Image | None:
    data = _decoded(resource.blob)
    if (resource.mime_type or "").startswith("text/"):
        return data.decode(errors="replace")
    return read_image(data)


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""


def _adds_to(structured: Any, parts: list[str | Image]) -> bool:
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
