"""Reads a Word document's paragraphs and tables in order, under their headings."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from stepwell.memory.documents.prose import Block, under_headings
from stepwell.memory.documents.records import labelled
from stepwell.memory.documents.sections import Section, Unreadable

MAX_UNPACKED_BYTES = 200_000_000
MAX_XML_BYTES = 40_000_000  # The XML is parsed all at once.
MAX_TAGS = 2_000_000  # Each takes over 100 bytes once it is parsed, however short it is.

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # The signature of both a .doc and an encrypted .docx.
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_LIBXML_NO_MEMORY = 2
_WRAPPERS = (f"{_W}sdt", f"{_W}sdtContent", f"{_W}customXml")
_HEADING = re.compile(r"heading (\d)", re.IGNORECASE)
# Unlike `Paragraph.text`, this includes tracked insertions and form fields. It skips `Fallback`,
# where Word saves a second copy of each text box.
_RUNS = ".//w:r[not(ancestor::w:del | ancestor::w:moveFrom | ancestor::*[local-name()='Fallback'])]"


def docx(data: bytes) -> Iterator[Section]:
    from docx import Document

    _check(data)
    try:
        document = Document(io.BytesIO(data))
    except SyntaxError as error:  # lxml reports a lack of memory as a fault in the XML.
        if getattr(error, "code", None) == _LIBXML_NO_MEMORY:
            raise MemoryError from None
        raise
    return under_headings(_blocks(document))


def _check(data: bytes) -> None:
    """Refuse an encrypted, old or oversized file. zipfile never unpacks past a stated size."""
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("encrypted", "is protected by a password. Save a copy without one.")
        raise Unreadable("unsupported", "is in Word's old format. Save it as .docx.")
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = [member for member in archive.infolist() if "/media/" not in member.filename]
    if (
        sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES
        or sum(part.file_size for part in parts) > MAX_XML_BYTES
        or sum(archive.read(part).count(b"<") for part in parts) > MAX_TAGS
    ):
        raise Unreadable("unsupported", "is too large once it is unpacked. Split it.")


def _blocks(document: Any) -> Iterator[Block]:
    levels = {style.style_id: _level(style.name or "") for style in document.styles}
    for element in _children(document.element.body):
        if element.tag == f"{_W}tbl":
            rows = ([_cell(cell) for cell in row.tc_lst] for row in element.tr_lst)
            yield from ((0, f"{record}\n") for _, record in labelled(map(_spread, rows)))
            yield 0, "\n"
        elif element.tag == f"{_W}p" and (text := _text(element)).strip():
            depth = levels.get(element.style, 0)
            yield depth, text if depth else f"{text}\n\n"


def _level(style: str) -> int:
    heading = _HEADING.fullmatch(style)
    return int(heading[1]) if heading else 0


def _children(parent: Any) -> Iterator[Any]:
    for child in parent:
        yield from _children(child) if child.tag in _WRAPPERS else [child]


def _text(paragraph: Any) -> str:
    return "".join(run.text for run in paragraph.xpath(_RUNS)) if len(paragraph) else ""


def _cell(cell: Any) -> tuple[str, int]:
    return " ".join(map(_text, cell.iter(f"{_W}p"))), min(cell.grid_span, 64)


def _spread(row: Iterable[tuple[str, int]]) -> list[str]:
    """Pad a merged cell to its full width, so that later cells stay under their own headers."""
    return [text if column == 0 else "" for text, span in row for column in range(span)]
