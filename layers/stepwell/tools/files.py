"""Prepares the files that a tool returns for storage, and names them to the model.

A result's text mentions each file by its name, type and size. An image that a model can take also
gets a mark, which `models/prompt/images.py` replaces with the image. Neither depends on anything
but the file, so a call that is repeated has the same text.
"""

import json
from collections.abc import Iterable
from dataclasses import replace

from stepwell.files import File, declared_type, safe_name, unused_name
from stepwell.models.prompt.images import image_type, read_image
from stepwell.project.sections.attachments import MAX_BYTES
from stepwell.text import Json
from stepwell.tools.spec import PREVIEW_CHARACTERS, ToolResult

MAX_FILES = 100  # In one result.


def tidied(file: File) -> File:
    """Return the file with a safe name and a media type. An image's type is read from its bytes."""
    name = safe_name(file.name)
    return File(name, file.data, image_type(file.data) or declared_type(name, file.media_type))


def mention(file: File) -> str:
    """Return the line that tells a model about a file that `tidied` has returned."""
    name = json.dumps(file.name, ensure_ascii=False)
    line = f"[File {name}: {file.media_type}, {len(file.data):,} bytes]"
    image = read_image(file.data)
    return f"{line} {image.mark}" if image else line


def json_mention(file: File) -> Json:
    """Return the object that stands for a file in a JSON result, in place of `mention`'s line."""
    facts = {"file": file.name, "media_type": file.media_type, "bytes": len(file.data)}
    image = read_image(file.data)
    return facts | {"image": image.mark} if image else facts


def within_limits(result: ToolResult) -> ToolResult:
    """Turn a result whose files are too many or too large into an error that keeps its text."""
    size = sum(len(file.data) for file in result.files)
    if len(result.files) <= MAX_FILES and size <= MAX_BYTES:
        return result
    problem = (
        f"The tool ran, but its files were not kept. A result may have {MAX_FILES} files of "
        f"{MAX_BYTES:,} bytes together, and this one has {len(result.files)} of {size:,}."
    )
    return ToolResult(f"{problem}\n{result.content}".strip(), is_error=True, data=result.data)


def with_mentions(result: ToolResult) -> ToolResult:
    """Give each of a result's files its own name, and mention those that the text does not."""
    if not result.files:
        return result
    result = within_limits(result)
    files = _named_apart(result.files)
    lines = [mention(file) for file in files if not _is_mentioned(file, result.content)]
    return replace(result, content=joined(result.content, lines), files=files)


def _is_mentioned(file: File, text: str) -> bool:
    """A mention in long JSON does not count, because the model sees only the start of that."""
    as_json = json.dumps(json_mention(file), ensure_ascii=False)
    return mention(file) in text or (len(text) <= PREVIEW_CHARACTERS and as_json in text)


def joined(text: str, mentions: list[str]) -> str:
    """Add mentions to a text. They go first if the text is long, so that its preview has them."""
    is_long = len(text) + sum(len(line) + 1 for line in mentions) > PREVIEW_CHARACTERS
    return "\n".join(filter(None, [*mentions, text] if is_long else [text, *mentions]))


def _named_apart(files: Iterable[File]) -> tuple[File, ...]:
    named: dict[str, File] = {}
    for file in dict.fromkeys(map(tidied, files)):
        name = unused_name(file.name, named)
        named[name] = replace(file, name=name)
    return tuple(named.values())
