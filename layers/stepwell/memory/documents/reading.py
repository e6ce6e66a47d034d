"""Reads a file's bytes into sections of text, or raises `Unreadable`.

Each format's library loads on first use, so any function may import this. A small file can
ask for any amount of work, so callers read through `stepwell.isolation`.
"""

import codecs
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from stepwell.memory.documents import pdf, prose, records, slides, word
from stepwell.memory.documents.decoding import as_utf8, charset_of
from stepwell.memory.documents.notation import UNREAD_PICTURE
from stepwell.memory.documents.sections import Section, Unreadable
from stepwell.memory.tables.reading import XLSX
from stepwell.text import clean

__all__ = ["DOCX", "PDF", "SUFFIXES", "Section", "Unreadable", "read", "type_of"]

MAX_CHARACTERS = 200_000_000
PDF = "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"

_FORMATS: dict[str, tuple[str, Callable[[bytes], Iterator[Section]]]] = {
    "text/markdown": (".md .markdown .mdx", prose.markdown),
    "text/plain": (".txt .text .log .rst", prose.plain),
    "text/html": (".html .htm .xhtml", prose.html),
    PDF: (".pdf", pdf.pages),
    DOCX: (".docx", word.docx),
    PPTX: (".pptx", slides.pptx),
    "text/csv": (".csv", records.table_rows),
    "text/tab-separated-values": (".tsv", records.table_rows),
    XLSX: (".xlsx .xlsm", records.workbook_rows),
    "application/json": (".json", records.json_values),
    "application/jsonl": (".jsonl .ndjson", records.json_lines),
}
_BY_SUFFIX = {end: kind for kind, (ends, _) in _FORMATS.items() for end in ends.split()}
SUFFIXES = frozenset(_BY_SUFFIX)
_KNOWN = "Markdown, text, HTML, PDF, DOCX, PPTX, XLSX, CSV, JSON or JSON Lines"


def type_of(name: str, media_type: str | None = None) -> str | None:
    """Return a readable file's media type, or None.

    The name takes priority over `media_type`, because Windows labels CSV files as Excel files.
    """
    if by_name := _BY_SUFFIX.get(PurePosixPath(name.strip()).suffix.lower()):
        return by_name
    label = (media_type or "").partition(";")[0].strip().lower()
    return label if label in _FORMATS else "text/plain" if label.startswith("text/") else None


def read(
    name: str, data: bytes, media_type: str | None = None, *, first_page: int = 1
) -> Iterator[Section]:
    """Yield a file's sections. `first_page` resumes a PDF.

    Reading is lazy, so `Unreadable` may be raised after some sections have been yielded.
    """
    try:
        yield from _bounded(_sections(name, data, media_type, first_page), first_page > 1)
    except Unreadable as error:
        raise Unreadable(error.status, clean(f"{name} {error.message}")) from None
    except UnicodeError:
        raise Unreadable("corrupt", f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise Unreadable("corrupt", f"{name} is damaged, or is nested too deeply.") from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Parsers raise anything at all on a damaged file.
        reason = clean(str(error))[:200].rstrip(".") or type(error).__name__
        raise Unreadable("corrupt", f"{name} is damaged, and can't be read: {reason}.") from None


def _sections(name: str, data: bytes, media_type: str | None, page: int) -> Iterator[Section]:
    if not (kind := PDF if data.startswith(b"%PDF-") else type_of(name, media_type)):
        raise Unreadable("unsupported", f"is not of a kind that can be read. Save it as {_KNOWN}.")
    if kind != PDF:
        data = as_utf8(data, charset_of(media_type))
    if data.removeprefix(codecs.BOM_UTF8).strip():
        yield from pdf.pages(data, page) if kind == PDF else _FORMATS[kind][1](data)


def _bounded(sections: Iterator[Section], resumed: bool) -> Iterator[Section]:
    total, has_words = 0, resumed
    for section in sections:
        if not (text := _tidy(section.text)):
            continue
        if (total := total + len(text)) > MAX_CHARACTERS:
            raise Unreadable("unsupported", f"has over {MAX_CHARACTERS:,} characters. Split it.")
        has_words = has_words or bool(section.heading or text.replace(UNREAD_PICTURE, "").strip())
        yield replace(section, text=text, heading=_tidy(section.heading or "") or None)
    if total and not has_words:
        raise Unreadable("scanned", "holds pictures, but no text. Run it through OCR.")
    if not has_words:
        raise Unreadable("empty", "holds no text.")


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", clean(text)).replace("\xa0", " ").strip()
