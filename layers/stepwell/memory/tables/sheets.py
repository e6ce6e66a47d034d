"""The rows of a CSV file or a workbook's sheet, before any of them is taken for a header."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

TOP_ROWS = 50  # The header must be among this many filled rows at the top.
SAVE_AS = 'Save it as "Excel Workbook (.xlsx)" or "CSV UTF-8".'

# Says whether a row's cells name the columns that the caller needs.
HeaderTest = Callable[[list[str]], bool]

_VALUE = re.compile(r"[-+(]?[$€£¥]? ?\.?\d[\d.,:/T '\xa0-]*[%$€£¥)Z]?")
_YEAR = re.compile(r"(19|20)\d\d")


class Unsaved(str):
    """The text that stands for a formula whose value was not saved in the workbook."""


@dataclass(frozen=True, slots=True)
class Row:
    """A row that has something in it.

    number: The row's number as a spreadsheet shows it, so blank rows are counted.
    cells: Each cell's text, stripped, up to the last cell that is filled.
    width: How many cells a CSV row has, including blank ones at its end. It is 0 in a workbook.
    spanned: The places of the cells that are merged with the cell to their left, and repeat it.
    """

    number: int
    cells: list[str]
    width: int = 0
    spanned: frozenset[int] = frozenset()
    is_hidden: bool = False

    @property
    def filled(self) -> list[str]:
        """The filled cells, with a merged cell given once."""
        return [cell for place, cell in enumerate(self.cells) if cell and place not in self.spanned]

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""

    def without(self, places: set[int]) -> "Row":
        """Return the row with the cells at these places made blank."""
        if not places:
            return self
        cells = ["" if place in places else cell for place, cell in enumerate(self.cells)]
        return replace(self, cells=trimmed(cells))


@dataclass(frozen=True)
class Sheet:
    """A sheet's rows, which are read on demand. A CSV file is one sheet with no name.

    `hidden_columns` holds places, counted from 0, and is filled when the first row is read.
    """

    rows: Iterator[Row]
    name: str = ""
    is_hidden: bool = False
    hidden_columns: set[int] = field(default_factory=set)


def trimmed(cells: list[str]) -> list[str]:
    """Return the cells without the blank ones at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def is_value(cell: str) -> bool:
    """Whether a cell is a number, date or time. A year is not, since years often name columns."""
    return bool(_VALUE.fullmatch(cell)) and not _YEAR.fullmatch(cell)


def letters(place: int) -> str:
    """Return a column's letters, such as `A` for place 0 and `AA` for place 26."""
    before, last = divmod(place, 26)
    return (letters(before - 1) if before else "") + chr(ord("A") + last)
