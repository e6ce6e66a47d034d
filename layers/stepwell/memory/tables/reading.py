"""Reads a CSV file or a workbook into tables. Every use of a table starts here.

Rows are read on demand, so `Unreadable` may be raised after some have been yielded. A small file
can ask for any amount of work, so callers on a server read through `stepwell.isolation`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from stepwell.memory.documents.sections import Unreadable
from stepwell.memory.tables import delimited, headers
from stepwell.memory.tables.sheets import SAVE_AS, TOP_ROWS, HeaderTest, Row, Sheet, letters

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
UNSAVED_ADVICE = "Open the workbook in a spreadsheet, recalculate it and save it"

_ZIP = b"PK\x03\x04"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # The signature of both an .xls and an encrypted .xlsx.


class Columns:
    """Gives each column of a table a name of its own.

    A column with a blank header is named by its letters, such as `column C`. A repeated name gets
    the column's number, such as `Price (4)`.
    """

    def __init__(self, header: Row | None) -> None:
        self.header = header
        self._names: list[str] = []
        self._taken: set[str] = set()

    def names(self, count: int) -> list[str]:
        """Return the names of the first `count` columns."""
        for place in range(len(self._names), count):
            name = (self.header.cell(place) if self.header else "") or f"column {letters(place)}"
            while name in self._taken:
                name = f"{name} ({place + 1})"
            self._names.append(name)
            self._taken.add(name)
        return self._names[:count]

    def overflows(self, row: Row) -> bool:
        """Whether a CSV row has more cells than the header, so that its cells may have shifted."""
        header = self.header
        return bool(header and row.width > header.width and len(row.cells) > len(header.cells))


@dataclass(frozen=True)
class Table:
    """A sheet, divided at its header.

    above: The rows above the header, such as a title.
    header: None if no row passed the caller's test or, with no test, if the first row is data.
    rows: The rows below the header, without any that repeat it, as files that were joined do.
    """

    sheet: Sheet
    above: list[Row]
    header: Row | None
    rows: Iterator[Row]


def read_sheets(
    data: bytes, is_header: HeaderTest | None = None, *, is_plain: bool = False
) -> list[Sheet]:
    """Return a file's sheets, including hidden ones. The bytes decide the format, not the name.

    With `is_plain`, a workbook's numbers are given for arithmetic: in full, and with no formatting.
    """
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("encrypted", "needs a password. Save a copy without one.")
        raise Unreadable("unsupported", f"is in the old .xls format. {SAVE_AS}")
    if data.startswith(_ZIP):
        from stepwell.memory.tables import workbooks

        return workbooks.sheets(data, is_plain=is_plain)
    return [Sheet(rows=delimited.rows(data, is_header))]


def check_workbook(data: bytes) -> None:
    """Refuse a file that is only named as a workbook, such as a web page or a broken download."""
    if not data.startswith((_ZIP, _COMPOUND_FILE)):
        raise Unreadable("unsupported", f"is not a workbook, despite its name. {SAVE_AS}")


def read_tables(data: bytes, is_header: HeaderTest | None = None) -> Iterator[Table]:
    """Yield a table for each sheet that is not hidden.

    A caller that knows which columns it needs gives `is_header`. Otherwise the header is found by
    its looks.
    """
    for sheet in read_sheets(data, is_header):
        if not sheet.is_hidden:
            yield table_of(sheet, is_header)


def table_of(sheet: Sheet, is_header: HeaderTest | None = None) -> Table:
    top = list(islice(sheet.rows, TOP_ROWS))
    place, header = headers.find(top, is_header)
    if header is None:
        return Table(sheet, above=top[:place], header=None, rows=chain(top[place:], sheet.rows))
    below = chain(top[place + 1 :], sheet.rows)
    rows = (row for row in below if row.cells != top[place].cells)
    return Table(sheet, above=top[:place], header=header, rows=rows)


def likely_header(table: Table) -> list[str]:
    """Return the names in what looks like the header of a table where no row passed the test."""
    guess = table_of(replace(table.sheet, rows=table.rows))
    row = guess.header or next(guess.rows, None)
    return row.filled if row else []
