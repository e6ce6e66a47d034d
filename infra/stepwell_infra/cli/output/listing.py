"""Prints tables and JSON. A table has one line per item, and never truncates ids or names."""

import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from stepwell.text import Json
from stepwell_infra.cli import terminal

Row = Callable[[Json], dict[str, str]]

_LEAST_PROSE = 20  # The minimum width of a column of prose, in characters.


def table(
    row: Row, *, right: Collection[str] = (), prose: bool = False, empty: str = "There are none."
) -> Callable[[list[Json]], None]:
    """Return a function that prints items as a table, using `row` to make each item's cells.

    With `prose`, the last column is truncated to fit the terminal.
    """

    def show(items: list[Json]) -> None:
        if not (rows := [row(item) for item in items]):
            terminal.note(empty)
            return
        cells = [[*rows[0]], *([cell(text) for text in it.values()] for it in rows)]
        lines = lay_out(cells, [index for index, it in enumerate(rows[0]) if it in right])
        header = next(lines)
        width = _width(header.rindex(cells[0][-1])) if prose and sys.stdout.isatty() else None
        terminal.write_line(header, "bold")
        for line in lines:
            terminal.write_line(line, width=width)

    return show


def cell(text: str) -> str:
    return terminal.inert(" ".join(text.split()))


def lay_out(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> Iterator[str]:
    """Align rows in columns, right-aligning those indexed in `right`. An empty row stays blank."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*filter(None, rows), strict=True)]
    for row in rows:
        gaps = [" " * (widths[at] - cell_len(text)) for at, text in enumerate(row)]
        padded = (gaps[at] + it if at in right else it + gaps[at] for at, it in enumerate(row))
        yield "  ".join(padded).rstrip()


def print_json(reply: Any) -> None:
    terminal.write(terminal.exact_json(reply, indent=2) + "\n")


def minute(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else "never"


def _width(before_prose: int) -> int:
    return max(shutil.get_terminal_size().columns, before_prose + _LEAST_PROSE)
