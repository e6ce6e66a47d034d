"""`File`, which users attach to runs and tools read and return, and the rules for its name."""

import mimetypes
import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass, field
from posixpath import splitext

BINARY = "application/octet-stream"
ZIP = b"PK\x03\x04"  # How a ZIP archive begins, and so a workbook.
MAX_NAME_BYTES = 240  # This leaves room for a number within the 255 bytes of a workspace's path.

_UNSAFE = re.compile("[/\\\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,60}/[a-z0-9][a-z0-9.+_-]{0,126}")
# Python reads these types from a file of the operating system's, which Lambda does not have.
_OFFICE = "application/vnd.openxmlformats-officedocument"
_BY_EXTENSION = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
}


@dataclass(frozen=True)
class File:
    """A file in memory. Attach one to a run, or return one from a tool to give it to the user.

    Attributes:
        name: The file's name, such as `invoice.pdf`.
        data: The file's content.
        media_type: The content's media type. By default it is guessed from `name`.

    Example:
        client.ask("What is the total?", attachments=File("sales.csv", b"amount\\n3\\n4\\n"))
    """

    name: str
    data: bytes = field(repr=False)
    media_type: str | None = None


def safe_name(name: str) -> str:
    """Return a name that is one printable line, names no folder, and fits a file system."""
    name = _UNSAFE.sub("_", unicodedata.normalize("NFC", name)).strip()
    if not name.strip("."):
        return "file"
    stem, extension = splitext(name)
    if len(extension) > 16:
        stem, extension = name, ""
    room = MAX_NAME_BYTES - len(extension.encode())
    return stem.encode()[:room].decode(errors="ignore") + extension


def unused_name(name: str, taken: Container[str]) -> str:
    """Return the name, or if it is taken, the first that is free of `a (2).csv`, `a (3).csv`…"""
    stem, extension = splitext(name)
    number = 1
    while name in taken:
        number += 1
        name = f"{stem} ({number}){extension}"
    return name


def declared_type(name: str, claimed: str | None) -> str:
    """Return the claimed media type if it is well formed, or else the one that the name implies."""
    claimed = (claimed or "").partition(";")[0].strip().lower()
    if claimed != BINARY and _MEDIA_TYPE.fullmatch(claimed):
        return claimed
    guessed, compression = mimetypes.guess_type(name)
    known = _BY_EXTENSION.get(splitext(name)[1].lower(), guessed)
    return known if known and not compression else BINARY


def extension_of(media_type: str | None) -> str:
    """Return the usual extension for a media type, with its dot."""
    media_type = declared_type("", media_type)
    known = {kind: extension for extension, kind in _BY_EXTENSION.items()} | {"audio/wav": ".wav"}
    return known.get(media_type) or mimetypes.guess_extension(media_type) or ".bin"
