"""Detects an attachment's media type.

Providers refuse a file with the wrong type, so the file's bytes take priority over its name.
"""

import re

from stepwell.errors import RequestError
from stepwell.memory.documents.reading import PDF, SUFFIXES, type_of

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/ogg": rb"OggS\x00",
    "audio/flac": rb"fLaC[\x00\x80]",
    "audio/mp4": rb"....ftypM4A ",
    PDF: rb"%PDF-",
}
# These containers can also hold video, so the name or the claimed type must say audio.
_CONTAINERS = {"audio/webm": rb"\x1a\x45\xdf\xa3", "audio/mp4": rb"....ftyp"}
_MEDIA_SUFFIXES = ".png .jpg .jpeg .gif .webp .wav .mp3 .ogg .oga .opus .flac .m4a .weba"
# The usual endings of the names of the files that need no tool to be read.
KNOWN_SUFFIXES = sorted({*SUFFIXES, *_MEDIA_SUFFIXES.split()})
_TAKEN = (
    "an image (PNG, JPEG, GIF, WebP), audio (WAV, MP3, Ogg, FLAC, M4A, WebM) or a document "
    "(PDF, DOCX, PPTX, Markdown, text, HTML, XLSX, CSV, JSON)"
)


def media_type_of(name: str, data: bytes, claimed: str | None = None) -> str | None:
    """Return the type of a file that a model or a reader knows, and None for any other."""
    if not data:
        raise refused(f"{name} is empty.")
    is_sound = (claimed or "").startswith("audio/") or name.lower().endswith((".m4a", ".weba"))
    for media_type, signature in [*_SIGNATURES.items(), *(_CONTAINERS.items() if is_sound else ())]:
        if re.match(signature, data, re.DOTALL):
            return media_type
    return type_of(name, claimed)


def unknown(name: str) -> RequestError:
    return refused(
        f"{name} is not {_TAKEN}. If it is text, give it the media_type text/plain. Otherwise the "
        "agent needs a tool that can read it, such as a Python tool that takes a ToolContext."
    )


def is_document(media_type: str) -> bool:
    return not media_type.startswith(("image/", "audio/"))


def refused(why: str) -> RequestError:
    return RequestError(f"attachments: {why}", code="attachment_refused")
