"""Reads an Excel workbook one row at a time. This module imports openpyxl, so import it late."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from openpyxl import load_workbook
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.utils.cell import range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from stepwell.memory.documents.sections import Unreadable
from stepwell.memory.tables.number_formats import shown
from stepwell.memory.tables.sheets import SAVE_AS, Row, Sheet, Unsaved, trimmed

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384  # These are Excel's own limits.

_NOT_A_WORKBOOK = f"is not a kind of workbook that can be read. {SAVE_AS}"
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_CALCULATES_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_TRUE = ("1", "true")
# openpyxl lacks the built-in date and time formats of East Asian locales.
_EAST_ASIAN_DATES = {
    **dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd"),
    32: "h:mm",
    33: "h:mm:ss",
}
# Its copy of format 44, "Accounting", lacks the semicolons between the sections.
_BUILT_IN_FORMATS = BUILTIN_FORMATS | _EAST_ASIAN_DATES | {44: '$#,##0.00;$(#,##0.00);$"-"'}


@dataclass
class _Merge:
    """A merged range. Its columns are counted from 0, and its text is that of its first cell."""

    top: int
    bottom: int
    columns: range
    text: str = ""


@dataclass(frozen=True)
class _Reading:
    """How the cells of one workbook are read. `formats` holds each style's number format."""

    formats: dict[int, str]
    calculates_on_load: bool
    is_plain: bool


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """Reads saved values, and marks each formula that has none, which openpyxl reads as blank."""

    calculates_on_load = False

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        formula = element.find(FORMULA_TAG)
        if formula is not None:
            is_missing = cell["value"] is None and element.get("t") != "str"
            # Some libraries save 0 for every formula, and ask Excel to calculate on opening.
            is_placeholder = self.calculates_on_load and element.findtext("{*}v") == "0"
            if is_missing or is_placeholder:
                source = f": ={formula.text}" if formula.text else ""
                cell["value"] = Unsaved(f"[formula with no saved value{source}]")
        return cell


def sheets(data: bytes, *, is_plain: bool = False) -> list[Sheet]:
    with _as_unreadable():
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(it.file_size for it in archive.infolist()) > MAX_UNPACKED_BYTES:
                problem = f"unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Split it."
                raise Unreadable("unsupported", problem)
            part = next((it for it in archive.namelist() if it.endswith("workbook.xml")), None)
            if not part:
                raise Unreadable("unsupported", _NOT_A_WORKBOOK)
            calculates_on_load = bool(_CALCULATES_ON_LOAD.search(archive.read(part)))
        book = load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
    if not book.worksheets:  # openpyxl finds none in the Strict Open XML format.
        raise Unreadable("unsupported", _NOT_A_WORKBOOK)
    formats = _number_formats(book)
    if is_plain:
        formats = {style: it for style, it in formats.items() if style in book._date_formats}
    reading = _Reading(formats, calculates_on_load=calculates_on_load, is_plain=is_plain)
    return [_sheet(it, reading) for it in book.worksheets]


def _number_formats(book: Any) -> dict[int, str]:
    """Return each style's number format, and add the East Asian dates to the book's date styles."""
    known = _BUILT_IN_FORMATS | dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
    ids = {style: it.numFmtId for style, it in enumerate(book._cell_styles)}
    dates = {style for style, id in ids.items() if id in _EAST_ASIAN_DATES}
    book._date_formats = dates.union(book._date_formats)
    return {style: known.get(id) or "General" for style, id in ids.items()}


def _sheet(worksheet: Any, reading: _Reading) -> Sheet:
    hidden_columns: set[int] = set()
    return Sheet(
        rows=_rows(worksheet, reading, hidden_columns),
        name=worksheet.title,
        is_hidden=worksheet.sheet_state != "visible",
        hidden_columns=hidden_columns,
    )


def _rows(worksheet: Any, reading: _Reading, hidden_columns: set[int]) -> Iterator[Row]:
    book = worksheet.parent
    with _as_unreadable(), worksheet._get_source() as source:
        waiting = sorted(_merges(source), key=lambda it: it.top, reverse=True)
        source.seek(0)
        parser = _Parser(
            source,
            worksheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        parser.calculates_on_load = reading.calculates_on_load
        merges: list[_Merge] = []
        for number, found in parser.parse():
            if not 0 < number <= MAX_ROWS:
                raise ValueError(f"it has a row numbered {number}")
            while parser.column_dimensions:
                _, columns = parser.column_dimensions.popitem()
                if columns.get("hidden") in _TRUE:
                    last = min(int(columns["max"]), MAX_COLUMNS)
                    hidden_columns.update(range(int(columns["min"]) - 1, last))
            is_hidden = parser.row_dimensions.pop(str(number), {}).get("hidden") in _TRUE
            while waiting and waiting[-1].top <= number:
                merges.append(waiting.pop())
            merges = [it for it in merges if it.bottom >= number]
            if reading.is_plain and merges:  # A number that is repeated would be added up twice.
                numbers = {it["column"] - 1 for it in found if type(it["value"]) in (int, float)}
                merges = [it for it in merges if it.top < number or it.columns[0] not in numbers]
            texts = {
                it["column"] - 1: _text(it, reading.formats)
                for it in found
                if it["value"] is not None
            }
            if any(texts.values()):
                spanned = _spread(merges, number, texts)
                cells = trimmed([texts.get(place, "") for place in range(max(texts) + 1)])
                if cells:
                    yield Row(number, cells, spanned=spanned, is_hidden=is_hidden)


def _text(cell: dict[str, Any], formats: dict[int, str]) -> str:
    value = cell["value"]
    if isinstance(value, Unsaved):
        return value
    if isinstance(value, str):
        text = _ESCAPED_CONTROL.sub(lambda it: chr(int(it[1], 16)), value)
        return text.replace("\r\n", "\n").strip()
    return shown(value, formats.get(cell["style_id"], "General"))


def _spread(merges: list[_Merge], number: int, texts: dict[int, str]) -> frozenset[int]:
    """Give each merged cell its range's text. Return the places that repeat their left cell."""
    spanned: set[int] = set()
    for merge in merges:
        if merge.top == number:
            merge.text = texts.get(merge.columns[0], "")
        texts.update(dict.fromkeys(merge.columns, merge.text))
        spanned.update(merge.columns[1:])
    return frozenset(spanned)


def _merges(source: IO[bytes]) -> Iterator[_Merge]:
    """Find the merged ranges. They follow the rows in the XML, so they take a pass of their own."""
    ranges: set[bytes] = set()
    tail = b""
    for block in iter(lambda: source.read(1_000_000), b""):
        if b"mergeCell" in tail + block:
            ranges.update(_MERGE.findall(tail + block))
        tail = block[-200:]
    for it in ranges:
        left, top, right, bottom = range_boundaries(it.decode())
        yield _Merge(top=top, bottom=bottom, columns=range(left - 1, right))


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # openpyxl raises anything at all on a damaged file.
        reason = str(error.__cause__ or error)[:200].rstrip(".") or type(error).__name__
        raise Unreadable("corrupt", f"is damaged, and can't be read: {reason}.") from None
