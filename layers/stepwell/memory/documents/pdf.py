"""Reads a PDF one page at a time. The work is capped, since a small file can ask for any amount."""

import io
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stepwell.memory.documents.sections import Section, Unreadable

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 10_000
MAX_PAGE_BYTES = 10_000_000  # The most unpacked drawing instructions that one page may have.
# A file may run FREE_WORK bytes of instructions, plus WORK_PER_BYTE for each byte of its size.
FREE_WORK = 20_000_000
WORK_PER_BYTE = 50
# Each operation is also charged, since a form's instructions run every time it is drawn.
_OPERATION_BYTES = 10

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def pages(data: bytes, first: int = 1) -> Iterator[Section]:
    reader, work = _open(data), _Work(FREE_WORK + WORK_PER_BYTE * len(data))
    has_text, has_pictures = first > 1, False
    for number, page in enumerate(reader.pages[first - 1 :], first):
        text = work.text_of(page)
        has_text = has_text or bool(text.strip())
        has_pictures = has_pictures or (not has_text and bool(page.images.keys()))
        yield Section(text.translate(_LIGATURES), page=number)
        if number % 50 == 0:
            reader.resolved_objects.clear()  # Or else every page read stays in memory.
    if has_pictures and not has_text:
        raise Unreadable("scanned", "holds pictures of pages, but no text. Run it through OCR.")


def page_count(data: bytes) -> int:
    return len(_open(data).pages)


def _open(data: bytes) -> "PdfReader":
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(data))
    # Many PDFs restrict only printing or editing, and open with the empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("encrypted", "is protected by a password. Save a copy without one.")
    if len(reader.pages) > MAX_PAGES:
        raise Unreadable("unsupported", f"has over {MAX_PAGES:,} pages. Split it.")
    return reader


class _Work:
    def __init__(self, allowed: int) -> None:
        self._left = allowed

    def text_of(self, page: "PageObject") -> str:
        contents = page.get_contents()
        size = 0 if contents is None else len(contents.get_data())
        self._spend(size if size <= MAX_PAGE_BYTES else self._left + 1)
        text = page.extract_text(visitor_operand_before=lambda *_: self._spend(_OPERATION_BYTES))
        self._spend(len(text))  # This raises again if pypdf swallowed the error inside a form.
        return text

    def _spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise Unreadable("unsupported", "is too intricate to read. Print it to a new PDF.")
