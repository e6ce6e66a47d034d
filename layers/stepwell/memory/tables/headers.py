"""Finds the row that names a table's columns, below any title or lines of notes."""

from dataclasses import replace
from itertools import pairwise, zip_longest

from stepwell.memory.tables.sheets import HeaderTest, Row, is_value

_MOST_NOTES = 15  # How many rows of notes may stand above a header that is found by its looks.
_MOST_WORDS = 2  # A single column that starts with more words than this is text with no header.
# People write these for a missing number, so they don't name a column.
_PLACEHOLDERS = {"-", "--", "?", "n/a", "na", "#n/a", "nan", "none", "null", "tbd", "unknown"}


def find(top: list[Row], is_header: HeaderTest | None) -> tuple[int, Row | None]:
    """Return how many of the top rows come before the header, and the header if there is one.

    A row of merged cells that groups the header's columns becomes part of their names. With no
    header, the count is of the rows that come before the data.
    """
    if is_header:
        matches = [
            (place, header)
            for place, row in enumerate(top)
            for header in (_with_groups(top, place), row)
            if is_header(header.cells)
        ]
        # A title may be the same word as the one column that is needed.
        wide = (it for it in matches if len(it[1].filled) > 1 and is_labels(it[1]))
        if matches and len(matches[0][1].filled) == 1:
            return next(wide, matches[0])
        return matches[0] if matches else (0, None)
    if not top:
        return 0, None
    place = _likeliest(top)
    cells = top[place].cells
    is_prose = len(cells) == 1 and len(cells[0].split()) > _MOST_WORDS
    if is_prose or _is_data(top[place : place + 2]):
        return place, None
    return place, _with_groups(top, place)


def starts_table(row: Row, following: Row | None) -> bool:
    """Whether a row that comes after a blank one is the header of another table."""
    return (
        following is not None
        and following.number == row.number + 1
        and len(row.filled) >= max(2, len(following.filled))
        and is_labels(row)
        and bool(_labelled_values(row, following))
    )


def _likeliest(top: list[Row]) -> int:
    wide = [place for place, row in enumerate(top) if len(row.filled) > 1]
    if not wide:  # In a single column, only a blank row sets a title apart from the header.
        has_title = len(top) > 2 and top[0].number + 1 < top[1].number == top[2].number - 1
        return int(has_title)
    if wide[0] == 1 and len(top[0].cells) == len(top[1].cells) == 2 and not top[0].spanned:
        return 0  # The first of two columns has no name.
    best = wide[0]
    for place in wide[1:_MOST_NOTES]:
        if place + 1 < len(top) and _is_below_notes(top[best:place], top[place], top[place + 1]):
            best = place
    return best


def _is_below_notes(above: list[Row], row: Row, following: Row) -> bool:
    """Whether `row` is a header, and the rows above it are notes such as `Exported, 4 March`.

    A header with a blank name is also narrower than the row below it, so being wider is not enough.
    """
    first, count = above[0], len(row.filled)
    widest = max(len(it.filled) for it in above)
    if widest > count or not is_labels(row):
        return False
    if first.spanned and len(above) == 1 and widest < count:
        return True
    is_set_apart = row.number > above[-1].number + 1 and following.number == row.number + 1
    looks_like_note = any(is_value(cell) or cell.endswith(":") for cell in first.filled)
    values = _labelled_values(row, following)
    if widest == count > 2:
        return looks_like_note and is_set_apart and bool(values)
    if widest == count:
        return looks_like_note and (is_set_apart or (len(above) == 1 and bool(values)))
    if any(not first.cell(place) for place in values):
        return True
    reaches_further = len(row.cells) > len(first.cells) < len(following.cells)
    is_much_wider = count > widest + 1
    return reaches_further and (looks_like_note or is_set_apart or is_much_wider or bool(values))


def is_certain(header: Row, following: Row) -> bool:
    """Whether a name stands over a number or a date. Any other header could be a row of data."""
    places = _labelled_values(header, following)
    return any(not is_value(header.cell(place)) for place in places)


def is_labels(row: Row) -> bool:
    """Whether every filled cell could be a column's name."""
    return not any(is_value(cell) or cell.lower() in _PLACEHOLDERS for cell in row.filled)


def _labelled_values(row: Row, following: Row) -> list[int]:
    """Return the places where the following row has a number or date under this row's text."""
    return [
        place for place, cell in enumerate(following.cells) if row.cell(place) and is_value(cell)
    ]


def _is_data(rows: list[Row]) -> bool:
    """Whether a table's first row is data like its second, so that the table has no header.

    Sizes, hours and dates do name columns, but they come in order and after a column of names.
    """
    if len(rows) < 2:
        return False
    first, second = rows
    if all(row.filled and row.filled[0].endswith(":") for row in rows):
        return True  # The sheet is a form, with a name and a value on each row.
    values = {place: cell for place, cell in enumerate(first.cells) if is_value(cell)}
    if not values or not all(is_value(second.cell(place)) for place in values):
        return False
    cells = list(values.values())
    is_series = len(cells) > 1 and all((len(a), a) < (len(b), b) for a, b in pairwise(cells))
    return 0 in values or not is_series


def _with_groups(top: list[Row], place: int) -> Row:
    """Return a row with the names of the merged cells above it, such as `Q1` over `Sales`."""
    header = top[place]
    start = next(column for column, cell in enumerate(header.cells) if cell)
    names = header.cells
    for distance, above in enumerate(reversed(top[:place]), 1):
        is_title = len(above.filled) == 1 and above.cell(start)
        if above.number != header.number - distance or not above.spanned or is_title:
            break
        names = [
            name if f"{name} ".startswith(f"{group} ") else f"{group} {name}".strip()
            for group, name in zip_longest(above.cells, names, fillvalue="")
        ]
    return replace(header, cells=names)
