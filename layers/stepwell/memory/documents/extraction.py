"""The functions that a worker process runs to read an attachment or a knowledge document.

Every new worker imports this module, so it imports nothing but the readers.
"""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from stepwell.files import ZIP
from stepwell.memory.documents.chunks import chunks
from stepwell.memory.documents.decoding import as_utf8, charset_of
from stepwell.memory.documents.pdf import page_count
from stepwell.memory.documents.reading import PDF, Section, Unreadable, read
from stepwell.memory.documents.records import describe_json_lines
from stepwell.memory.tables import csv_copies
from stepwell.memory.tables.reading import XLSX
from stepwell.memory.tables.text import describe, header_notes
from stepwell.text import clean

MAX_CHARACTERS = 1_000_000  # Of one attachment.
READING_SECONDS = 30  # For one attachment, after which no more of its sections are read.
SHORT_TABLE_CHARACTERS = 1000  # A table this short is no longer than its description would be.

_CUT = "[The rest is too long to read.]"
_DESCRIBERS = {
    **dict.fromkeys(("text/csv", "text/tab-separated-values", XLSX), describe),
    "application/jsonl": describe_json_lines,
}


def read_attachment(name: str, data: bytes, media_type: str) -> dict[str, Any]:
    """Return the attachment's `text` or else its `problem`, and a PDF's number of `pages`.

    A table also gets a `description`. Its text is whole, or else is empty.
    """
    found: dict[str, Any] = {}
    deadline = time.monotonic() + READING_SECONDS
    sections = read(name, data, media_type)
    charset, media_type = charset_of(media_type), media_type.partition(";")[0]
    try:
        found["text"] = "\n\n".join(_paragraphs(sections))
    except Unreadable as error:
        if not data.startswith(b"%PDF-") or error.status not in ("scanned", "empty"):
            raise
        found["problem"] = error.message  # A model that takes PDFs can still look at it.
    notes = ""
    if _DESCRIBERS.get(media_type) is describe:
        notes = clean("".join(f"{note}\n" for note in header_notes(as_utf8(data, charset))))
    if media_type in _DESCRIBERS and len(found["text"]) > SHORT_TABLE_CHARACTERS:
        found["description"] = _description(name, as_utf8(data, charset), media_type, deadline)
        if found["text"].endswith(_CUT):
            found["text"] = ""
    if notes:
        found |= {key: notes + text for key, text in found.items() if text}
    return found | {"pages": page_count(data)} if media_type == PDF else found


def copy_table(data: bytes, media_type: str) -> bytes | None:
    return csv_copies.make(as_utf8(data, charset_of(media_type)))


def needs_copies(data: bytes, media_type: str) -> bool:
    """Whether this is a table that the sandbox can read only through CSV copies."""
    is_table = _DESCRIBERS.get(media_type) is describe
    return is_table and (data.startswith(ZIP) or len(data) > csv_copies.PART_BYTES)


def read_passages(
    name: str, data: bytes, media_type: str | None, first_page: int, skip: int
) -> Iterator[Section]:
    return islice(chunks(read(name, data, media_type, first_page=first_page)), skip, None)


def _description(name: str, data: bytes, media_type: str, deadline: float) -> str:
    try:
        return clean(_DESCRIBERS[media_type](data, deadline))
    except Unreadable as error:  # The fault lies past the end of the text.
        raise Unreadable(error.status, clean(f"{name} {error.message}")) from None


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
