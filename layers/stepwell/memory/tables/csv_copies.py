"""Copies a table into small CSV files, for the built-in tools that can read only text.

The sandbox can't open a workbook, and holds a few megabytes at most. The copies are made when an
attachment is read, since only that function has the library for workbooks. They are stored as one
ZIP archive.
"""

import csv
import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from stepwell.files import safe_name, unused_name
from stepwell.memory.tables.reading import Columns, read_sheets, table_of
from stepwell.memory.tables.sheets import TOP_ROWS, Sheet
from stepwell.text import clean

PART_BYTES = 1_000_000  # The sandbox has the time and the memory to parse this much in one call.
MAX_BYTES = 50_000_000  # Of all the copies of one file.


def make(data: bytes) -> bytes | None:
    """Return an archive with the copies of each visible sheet, or None if they are too large."""
    file, size = io.BytesIO(), 0
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for sheet in read_sheets(data, is_plain=True):
            if sheet.is_hidden:
                continue
            parts = _parts(sheet)
            first = list(islice(parts, 2))
            stem = safe_name(sheet.name or "part")
            for number, part in enumerate(chain(first, parts), 1):
                size += len(part)
                if size > MAX_BYTES:
                    return None
                name = f"{stem}-{number}.csv" if len(first) > 1 else f"{stem}.csv"
                archive.writestr(unused_name(name, archive.namelist()), part)
    return file.getvalue()


def _parts(sheet: Sheet) -> Iterator[bytes]:
    """Yield the visible rows from the header down, in files that each begin with the header."""
    shown = (row.without(sheet.hidden_columns) for row in sheet.rows if not row.is_hidden)
    table = table_of(replace(sheet, rows=(row for row in shown if row.cells)))
    top = list(islice(table.rows, TOP_ROWS))
    width = max((len(row.cells) for row in (table.header, *top) if row), default=0)
    if not width:
        return
    header = _line(Columns(table.header).names(width))
    part = bytearray(header)
    for row in chain(top, table.rows):
        line = _line(row.cells + [""] * (width - len(row.cells)))
        if len(part) + len(line) > PART_BYTES and len(part) > len(header):
            yield bytes(part)
            part = bytearray(header)
        part += line
    yield bytes(part)


def _line(cells: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return clean(text.getvalue().removesuffix("\r\n") + "\n").encode()
