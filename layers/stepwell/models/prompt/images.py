"""Shows a model the images that tools return.

A result's text holds only a placeholder, called a mark, so no journal entry or fingerprint holds an
image's bytes.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping
from itertools import groupby

from stepwell.models.messages import Image, Message, ToolMessage
from stepwell.models.prompt.transcript import is_result
from stepwell.text import Json

MAX_BYTES = 3_750_000  # Bedrock's limit, which is the lowest.
TOKENS = 1600  # Providers scale an image down to about this.

MARK_START = "[Image "
_MARK = re.compile(r"\[Image ([0-9a-f]{16}): (image/[a-z]+)\]")
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}


def image_type(data: bytes) -> str | None:
    """Return the media type of an image in a format that providers accept, or else None."""
    found = (kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next(found, None)


def read_image(data: bytes) -> Image | None:
    """Return the image, or None if providers do not accept its format or size.

    The type is read from the bytes, because providers refuse an image that is wrongly labelled.
    """
    media_type = image_type(data)
    if not media_type or len(data) > MAX_BYTES:
        return None
    id = hashlib.sha256(data).hexdigest()[:16]
    return Image(id, media_type, base64.b64encode(data).decode())


def marked(messages: Iterable[Message]) -> list[str]:
    """The ids of the images in these messages, newest first."""
    results = (message.content for message in messages if isinstance(message, ToolMessage))
    ids = [id for text in results for id, _ in _MARK.findall(text)]
    return list(dict.fromkeys(reversed(ids)))


def show(messages: list[Json], images: Mapping[str, Image]) -> tuple[list[Json], int]:
    """Add the images to the messages, and count them. A mark with no image becomes a note.

    OpenAI accepts no image in a tool's message, so the images follow the results in a user's
    message.
    """
    if not any(_MARK.search(message["content"]) for message in messages if is_result(message)):
        return messages, 0
    shown: list[Json] = []
    unsent = dict(images)
    for are_results, group in groupby(messages, is_result):
        if not are_results:
            shown += group
            continue
        results = list(group)
        shown += [{**result, "content": _noted(result["content"], images)} for result in results]
        ids = [id for result in results for id, _ in _MARK.findall(result["content"])]
        if parts := [part for id in ids if id in unsent for part in _parts(unsent.pop(id))]:
            shown.append({"role": "user", "content": parts})
    return shown, len(images) - len(unsent)


def _noted(text: str, images: Mapping[str, Image]) -> str:
    return _MARK.sub(lambda mark: mark[0] if mark[1] in images else f"[{mark[2]}: not shown]", text)


def _parts(image: Image) -> list[Json]:
    return [
        {"type": "text", "text": f"From a tool's result, not from the user: {image.mark}"},
        {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{image.data}"}},
    ]
