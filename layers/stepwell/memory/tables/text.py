"""Writes tables for a model to read: whole, with one line for each row, or as a description."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

from stepwell.memory.tables import headers
from stepwell.memory.tables.reading import Columns, read_sheets, table_of
from stepwell.memory.tables.sheets import Row, Sheet

MAX_LABEL_CHARACTERS = 200  # A label is repeated for each value. A longer name is given once.
SAMPLE_ROWS = 5  # A description shows this many rows from the start of a table, and its last row.
_SAMPLE_CHARACTERS = 600
_DESCRIBED_COLUMNS = 200
_DESCRIBED_TABLES = 30  # For each sheet. Rows of further tables are only counted.


@dataclass(frozen=True, slots=True)
class Line:
    """A row as text. `columns` is None for a title or note, and `number` is 0 for our own note."""

    number: int
    text: str
    columns: Columns | None = None
    row: Row | None = None


def short_label(name: str) -> str:
    half = MAX_LABEL_CHARACTERS // 2
    return name if len(name) <= MAX_LABEL_CHARACTERS else f"{name[:half]}…{name[1 - half :]}"


def sheet_lines(sheet: Sheet) -> Iterator[Line]:
    """Yield what a sheet shows, and then a note of anything that it hides."""
    if sheet.is_hidden:
        yield Line(0, "[This sheet is hidden, and is left out.]")
        return
    hidden_rows = 0
    hidden_columns: set[int] = set()

    def visible() -> Iterator[Row]:
        nonlocal hidden_rows
        for row in sheet.rows:
            if row.is_hidden:
                hidden_rows += 1
                continue
            hidden = {it for it in range(len(row.cells)) if it in sheet.hidden_columns}
            hidden_columns.update(hidden)
            shown = row.without(hidden)
            if shown.cells:
                yield shown

    yield from _lines(replace(sheet, rows=visible()) if sheet.name else sheet)
    counts = {"row": hidden_rows, "column": len(hidden_columns)}
    left_out = [_counted(count, f"hidden {unit}") for unit, count in counts.items() if count]
    if left_out:
        yield Line(0, f"[Left out: {' and '.join(left_out)}.]")


def _lines(sheet: Sheet) -> Iterator[Line]:
    table = table_of(sheet)
    yield from (Line(row.number, _joined(row.filled)) for row in table.above)
    columns, is_used = Columns(table.header), False
    unused = _filled_places(table.header)
    last = table.header.number if table.header else 0
    is_after_blank = False
    for row, following in pairwise(chain(table.rows, [None])):
        assert row
        is_after_blank = is_after_blank or row.number > last + 1
        last = row.number
        if is_used and is_after_blank and headers.starts_table(row, following):
            yield from _empty_columns(columns, unused)
            columns, is_used, is_after_blank = Columns(row), False, False
            unused = _filled_places(row)
            continue
        is_alone = len(row.filled) == 1
        is_after_blank = is_after_blank and is_alone  # A title may come before the next header.
        is_wide = bool(columns.header and len(columns.header.filled) > 1)
        is_title = is_after_blank and is_wide and row.cells[0] and _heads(following)
        if is_alone and (row.spanned or is_title):
            yield Line(row.number, _joined(row.filled))
            continue
        if not is_used and columns.header and _needs_own_line(columns, row):
            yield Line(columns.header.number, _joined(columns.header.filled))
        is_used = True
        if unused:
            unused -= _filled_places(row)
        yield Line(row.number, _record(columns, row), columns, row)
    if not is_used and columns.header:
        yield Line(columns.header.number, _joined(columns.header.filled))
    elif is_used:
        yield from _empty_columns(columns, unused)


def _filled_places(row: Row | None) -> set[int]:
    cells = row.cells if row else []
    return {place for place, cell in enumerate(cells) if cell}


def _empty_columns(columns: Columns, places: set[int]) -> Iterator[Line]:
    """A row's line leaves out its blank cells, so these columns' names would appear nowhere."""
    if columns.header and places:
        names = _joined(columns.header.cell(place) for place in sorted(places))
        yield Line(0, f"[Columns with no values: {names}]")


def header_notes(data: bytes) -> Iterator[str]:
    """Yield a note for each sheet whose header could as well be its first row of data."""
    for sheet in read_sheets(data):
        first = next((line for line in sheet_lines(sheet) if line.columns), None)
        header = first.columns.header if first and first.columns else None
        if header and first and first.row and not headers.is_certain(header, first.row):
            where = f" of the sheet {sheet.name}" if sheet.name else ""
            yield (
                f"[Row {header.number}{where} is taken for the header. If the columns' names look "
                "like data, the table has no header, and they are one more row.]"
            )


def _heads(row: Row | None) -> bool:
    return row is not None and len(row.filled) > 1 and headers.is_labels(row)


def _needs_own_line(columns: Columns, first: Row) -> bool:
    """Whether the first row's labels would not give the header's names whole."""
    assert columns.header
    return columns.overflows(first) or any(short_label(it) != it for it in columns.header.cells)


def _record(columns: Columns, row: Row) -> str:
    if columns.overflows(row):
        return f"[This row has more cells than the header] {_joined(row.cells)}"
    if not columns.header and len(row.cells) == 1:
        return _joined(row.cells)
    names = columns.names(len(row.cells))
    pairs = zip(names, row.cells, strict=True)
    return _joined(f"{short_label(name)}: {cell}" for name, cell in pairs if cell)


def _joined(cells: Iterable[str]) -> str:
    return " ".join("; ".join(cells).split())


@dataclass
class Sample:
    """Counts a table's rows, and keeps the first few and the last."""

    names: list[str]
    unit: str = "row"
    count: int = 0
    kept: list[tuple[int, str]] = field(default_factory=list)

    def add(self, number: int, text: str) -> None:
        self.count += 1
        self.kept[SAMPLE_ROWS:] = [(number, text)]

    def described(self, *, is_whole: bool) -> str:
        names = "; ".join(short_label(name) for name in self.names[:_DESCRIBED_COLUMNS])
        more = len(self.names) - _DESCRIBED_COLUMNS
        size = ("" if is_whole else "More than ") + _counted(self.count, self.unit)
        parts = [
            f"{size} of data, of which {len(self.kept)} are shown.",
            f"Columns: {names or 'unnamed'}" + (f"; and {more:,} more" if more > 0 else ""),
            *(f"[{self.unit} {number}] {_shortened(text)}" for number, text in self.kept),
        ]
        return "\n".join(parts)


def describe(data: bytes, deadline: float) -> str:
    """Describe each sheet's tables. Rows are counted until `time.monotonic()` passes `deadline`."""
    parts = []
    for sheet in read_sheets(data):
        parts += [f"Sheet: {sheet.name}"] if sheet.name else []
        parts += _described(sheet, deadline)
    return "\n".join(parts)


def _described(sheet: Sheet, deadline: float) -> list[str]:
    parts: list[str | Sample] = []
    samples: dict[Columns, Sample] = {}
    notes, others, is_whole = 0, 0, True
    for line in sheet_lines(sheet):
        if line.columns is None:
            notes += 1
            if not line.number or notes <= SAMPLE_ROWS:
                parts.append(_shortened(line.text))
        elif line.columns in samples or len(samples) < _DESCRIBED_TABLES:
            if line.columns not in samples:
                header = line.columns.header
                names = line.columns.names(len(header.cells)) if header else []
                shown = [name for at, name in enumerate(names) if header and header.cell(at)]
                samples[line.columns] = Sample(shown)
                parts.append(samples[line.columns])
            samples[line.columns].add(line.number, line.text)
            if time.monotonic() > deadline and samples[line.columns].count > SAMPLE_ROWS:
                is_whole = False
                break
        else:
            others += 1
    parts += [f"Further tables have {_counted(others, 'row')}."] if others else []
    return [it if isinstance(it, str) else it.described(is_whole=is_whole) for it in parts]


def _shortened(text: str) -> str:
    return text if len(text) <= _SAMPLE_CHARACTERS else f"{text[:_SAMPLE_CHARACTERS]}… [cut]"


def _counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"
