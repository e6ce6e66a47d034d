"""Writes what a page shows by layout as plain text: tables, raised text and lists' numbers.

Every reader uses this notation, so the same content reads alike in every format.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepwell.memory.documents.sections import Unreadable

UNREAD_PICTURE = "[Picture that is not read]"
MAX_COLUMNS = 1000  # The widest span that HTML allows.
MAX_CELLS = 2_000_000  # Of one table, counting each place that a merged cell covers.
MAX_REPEATED_CHARACTERS = 200  # A longer merged cell is given whole once, and then shortened.

_SCRIPTED = "0123456789+-\u2212=()"
_RAISED = str.maketrans(_SCRIPTED, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾")
_LOWERED = str.maketrans(_SCRIPTED, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
_CLEAR_WHEN_LEVEL = re.compile(r"st|nd|rd|th|[®™©°*†‡]+|\[.*\]")
_ROMAN_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_ROMAN_DIGITS = ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i")


@dataclass(frozen=True)
class Cell:
    text: str
    columns: int = 1
    rows: int = 1


def table(rows: Sequence[Sequence[Cell]], *, header_rows: int = 0) -> str:
    """Write a table as Markdown rows, with a merged cell's text in each place that it covers.

    As in HTML, a row leaves out the places that cells from the rows above it cover. The rule under
    the header is written only if the document says which rows are the header.
    """
    grid = _grid(rows)
    starts = sorted({column for row in grid for column, (_, is_first) in row.items() if is_first})
    if len(starts) * len(grid) > MAX_CELLS:
        raise _too_many_cells()
    if len(starts) == 1:
        return "\n\n".join(cell.text.strip() for row in rows for cell in row if cell.text.strip())
    lines: list[str] = []
    has_begun = False
    for number, row in enumerate(grid, 1):
        texts = [_place_text(*row[column]) if column in row else "" for column in starts]
        own = rows[number - 1]
        spans_table = len(own) == 1 and own[0].rows == 1 and own[0].columns > starts[-1]
        if spans_table and row[0][1] and any(texts):
            lines.append(f"| {texts[0]} |" if has_begun else texts[0])
        elif any(texts):
            lines.append(f"| {' | '.join(texts)} |")
            has_begun = True
        if has_begun and number == header_rows < len(grid):
            lines.append("|" + " --- |" * len(starts))
    return "\n".join(lines)


def _grid(rows: Sequence[Sequence[Cell]]) -> list[dict[int, tuple[str, bool]]]:
    """Map each row's columns to the text there, and to whether its cell begins there."""
    grid: list[dict[int, tuple[str, bool]]] = [{} for _ in rows]
    places = 0
    for top, row in enumerate(rows):
        left = 0
        for cell in row:
            while left in grid[top]:
                left += 1
            width = max(1, min(cell.columns, MAX_COLUMNS))
            covered = grid[top : top + max(1, cell.rows)]
            places += width * len(covered)
            if places > MAX_CELLS:
                raise _too_many_cells()
            parts = (" ".join(line.split()) for line in cell.text.splitlines())
            text = "<br>".join(filter(None, parts)).replace("|", "\\|")
            for target in covered:
                for column in range(left, left + width):
                    target.setdefault(column, (text, False))
            grid[top][left] = text, True
            left += width
    return grid


def _place_text(text: str, is_first: bool) -> str:
    if is_first or len(text) <= MAX_REPEATED_CHARACTERS:
        return text
    return f"{text[:MAX_REPEATED_CHARACTERS]}…"


def _too_many_cells() -> Unreadable:
    return Unreadable("unsupported", f"has a table of over {MAX_CELLS:,} cells. Split it.")


def superscript(text: str) -> str:
    return text if _CLEAR_WHEN_LEVEL.fullmatch(text.strip()) else _script(text, _RAISED, "^")


def subscript(text: str) -> str:
    return _script(text, _LOWERED, "_")


def _script(text: str, characters: dict[int, int], mark: str) -> str:
    core = text.strip()
    if all(character in _SCRIPTED for character in core):
        return text.translate(characters)
    return text.replace(core, f"{mark}({core})", 1)


def struck(text: str) -> str:
    core = text.strip()
    return text.replace(core, f"~~{core}~~", 1) if core else text


def aside(label: str, text: str) -> str:
    """Mark text that stands outside the flow of the page, such as a comment or a header."""
    return f"[{label}: {text.strip()}]" if text.strip() else ""


def picture(description: str) -> str:
    """Mark where a picture stands, with its alternative text if it has any."""
    return aside("Picture", description) or UNREAD_PICTURE


def comment(author: str | None, text: str) -> str:
    return aside(f"Comment by {author}" if author else "Comment", text)


def checkbox(is_checked: bool) -> str:
    return "☒" if is_checked else "☐"


def grouped(term: str) -> str:
    """Put part of an equation in parentheses, unless it is one number or one symbol."""
    return term if re.fullmatch(r"[\d.]+|.?", term) else f"({term})"


def fraction(above: str, below: str) -> str:
    """The parentheses keep a whole number in front apart, so that 2½ does not read as 21/2."""
    return f"({grouped(above)}/{grouped(below)})"


def root(degree: str, term: str) -> str:
    return f"root({degree}, {term})" if degree else f"√({term})"


def roman(number: int) -> str:
    return "".join(_roman_digits(number)) if 0 < number < 4000 else str(number)


def _roman_digits(number: int) -> Iterator[str]:
    for value, digit in zip(_ROMAN_VALUES, _ROMAN_DIGITS, strict=True):
        count, number = divmod(number, value)
        yield digit * count


def letters(number: int, alphabet: str = "abcdefghijklmnopqrstuvwxyz") -> str:
    """Count as Office does: a to z, and then aa, bb and so on."""
    repeats, index = divmod(number - 1, len(alphabet))
    return alphabet[index] * (repeats + 1) if 0 < number < 1000 else str(number)
