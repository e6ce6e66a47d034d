"""Converts a CSV or JSON Lines file into items, each named after its row or line number."""

from collections.abc import Iterator
from itertools import chain, islice

from stepwell.errors import RequestError, nearest
from stepwell.memory.documents.records import csv_cells, json_entries
from stepwell.memory.documents.sections import Unreadable
from stepwell.project.templates import names_in
from stepwell.service.batches.items import Item, of_row, variable_for
from stepwell.service.batches.requests import JSON_LINES

MAX_COLUMNS = 200  # The most columns that an export shows.
# Every item repeats the column titles, which may add up to this many times the file's size.
MAX_GROWTH = 100
_FREE_CHARACTERS = 50_000_000
_TOP_ROWS = 50  # The header must be within this many rows of the top.

Rows = Iterator[tuple[int, list[str]]]


def table_items(name: str, data: bytes, template: str | None, skip: int = 0) -> Iterator[Item]:
    """Yield a table's items. Raises RequestError for a fault that affects the whole file."""
    read = _json_lines if name.lower().endswith(JSON_LINES) else _spreadsheet
    try:
        yield from islice(read(name, data, template), skip, None)
    except UnicodeError:
        raise _refused(name, "is not UTF-8 text. Save it as UTF-8.") from None
    except Unreadable as error:
        raise _refused(name, error.message) from None


def _json_lines(name: str, data: bytes, template: str | None) -> Iterator[Item]:
    for number, value in json_entries(data):
        if isinstance(value, ValueError):
            yield Item.bad(f"{name}.{number}", f"Line {number} {value}.")
        else:
            fields = value if isinstance(value, dict) else {"input": value}
            yield of_row(f"{name}.{number}", fields, template)


def _spreadsheet(name: str, data: bytes, template: str | None) -> Iterator[Item]:
    cells = ([cell.strip() for cell in row] for row in csv_cells(data, strict=True))
    filled = ((number, row) for number, row in enumerate(cells, 1) if any(row))
    needed = {variable_for(it) for it in names_in(template)} if template else {"input"}
    titles, rows = _header(name, filled, needed)
    keys = _keys(titles)
    # A short row is filled out with the columns that an export shows or the template names.
    blanks = {
        key: ""
        for place, key in enumerate(filter(None, keys))
        if place < MAX_COLUMNS or variable_for(key) in needed
    }
    room = _FREE_CHARACTERS + MAX_GROWTH * len(data)
    for number, row in rows:
        if _trimmed(row) != titles:  # Files that were joined repeat their header.
            fields = blanks | {key: cell for key, cell in zip(keys, row, strict=False) if key}
            room -= sum(map(len, fields))
            if room < 0:
                raise _refused(name, "has a header too long to repeat for each row. Shorten it.")
            yield _row(f"{name}.{number}", fields, row[len(keys) :], template or "{{ input }}")


def _header(name: str, rows: Rows, needed: set[str]) -> tuple[list[str], Rows]:
    """Return the header and the rows below it.

    The header is the first row that has every needed column, and any rows above it are taken for a
    title.
    """
    top = list(islice(rows, _TOP_ROWS))
    for place, (_, row) in enumerate(top):
        names = [it for it in map(variable_for, row) if it]
        if needed <= set(names):
            if repeated := next((it for it in sorted(needed) if names.count(it) > 1), None):
                raise _refused(name, f"has two columns named {repeated}. Rename one.")
            return _trimmed(row), chain(top[place + 1 :], rows)
    raise _refused(
        name, _lacking([_trimmed(row) for _, row in top], needed) if top else "is empty."
    )


def _lacking(top: list[list[str]], needed: set[str]) -> str:
    likeliest = next((row for row in top if len(row) > 1), top[0])
    names = {it for it in map(variable_for, likeliest) if it}
    missing = min(needed - names)
    advice = " Or give an input template over its columns." if needed == {"input"} else ""
    return f"has no column named {missing}. {nearest(missing, names)}{advice}"


def _keys(titles: list[str]) -> list[str]:
    """Return a unique key for each column, by adding the column's number to a repeated title."""
    keys, taken = [], set()
    for column, title in enumerate(titles, 1):
        keys.append(f"{title} ({column})" if title and title in taken else title)
        taken.add(keys[-1])
    return keys


def _row(name: str, fields: dict[str, str], surplus: list[str], template: str) -> Item:
    if any(surplus):
        problem = "It has more cells than the header. Put quotes around text that has a comma."
        return Item.bad(name, problem, fields)
    used = {variable_for(it) for it in names_in(template)}
    if used and not any(cell for title, cell in fields.items() if variable_for(title) in used):
        return Item.bad(name, f"It has nothing under {', '.join(sorted(used))}.", fields)
    # A cell is text, so a column named context or attachments is only a column.
    item = of_row(name, fields, template)
    return item if not item.request else Item(name, {"input": item.request["input"]}, None, fields)


def _trimmed(row: list[str]) -> list[str]:
    return row[: max(place for place, cell in enumerate(row, 1) if cell)]


def _refused(name: str, problem: str) -> RequestError:
    return RequestError(f"{name} {problem}", code="invalid_source")
