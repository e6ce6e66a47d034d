"""The functions that a worker process runs to read an attachment or a knowledge document.

Every new worker imports this module, so it imports nothing but the readers.
"""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from stepwell.memory.documents.chunks import chunks
from stepwell.memory.documents.pdf import page_count
from stepwell.memory.documents.reading import PDF, Section, Unreadable, read

MAX_CHARACTERS = 1_000_000  # Of one attachment.
READING_SECONDS = 30  # For one attachment, after which no more of its sections are read.

_CUT = "[The rest is too long to read.]"


def read_attachment(name: str, data: bytes, media_type: str) -> dict[str, Any]:
    """Return the attachment's `text` or else its `problem`, and a PDF's number of `pages`."""
    found: dict[str, Any] = {}
    try:
        found["text"] = "\n\n".join(_paragraphs(read(name, data, media_type)))
    except Unreadable as error:
        if not data.startswith(b"%PDF-") or error.status not in ("scanned", "empty"):
            raise
        found["problem"] = error.message  # A model that takes PDFs can still look at it.
    return found | {"pages": page_count(data)} if media_type == PDF else found


def read_passages(
    name: str, data: bytes, media_type: str | None, first_page: int, skip: int
) -> Iterator[Section]:
    return islice(chunks(read(name, data, media_type, first_page=first_page)), skip, None)


def _paragraphs(sections: Iterator[Section]) -> Iterator[str]:
    room, place, deadline = MAX_CHARACTERS, "", time.monotonic() + READING_SECONDS
    for section in sections:
        text = section.text if place == _place(section) else _place(section) + section.text
        yield text[:room]
        room, place = room - len(text), _place(section)
        if room < 0 or time.monotonic() > deadline:
            yield _CUT
            return


def _place(section: Section) -> str:
    label = f"page {section.page}" if section.page else section.heading
    return f"[{label}]\n" if label else ""
