"""Puts the characters of a PDF's page in the order that a person reads them.

A PDF may draw its text in any order. Most draw running text in reading order, column by column, so
that order is kept for columns. Everything else, such as the cells of a table or the values printed
onto a form, goes on the line where it is seen. Distances are in multiples of the font's size.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median

from stepwell.memory.documents import notation
from stepwell.memory.documents.notation import Cell

_CELL_GAP = 1.0  # A wider gap on a line separates two cells.
_SAME_LINE = 0.4  # The most that baselines on one line differ by.
_PROSE_CHARACTERS = 25  # The usual line of a column is at least this long.
_LIST_MARK = re.compile(r"\(?\w{1,4}[.)]|[•◦▪\uf000-\uf0ff-]")


@dataclass(slots=True)
class Span:
    """Text on one baseline: a character, a phrase or a cell. `y` grows up the page."""

    text: str
    left: float
    right: float
    y: float
    size: float
    order: int = 0

    def gap_to(self, other: "Span") -> float:
        """Return the space between two spans, which is negative if they overlap."""
        return max(other.left - self.right, self.left - other.right)


def page_text(characters: Iterable[Span], values: Iterable[Span] = ()) -> str:
    """Lay out characters, given in the order of drawing, and the values of a form among them."""
    columns = [_Column()]
    for sweep in _sweeps(_phrases(characters)):
        if _is_new_column(sweep, columns):
            columns.append(_Column())
            for phrase in sweep:
                columns[-1].add(phrase)
        else:
            for phrase in sweep:
                _column_of(phrase, columns).add(phrase)
    for value in values:
        _column_of(value, columns).add(value, tolerance=0.8)
    return "\n\n".join(filter(None, (column.text() for column in columns)))


def _phrases(characters: Iterable[Span]) -> Iterator[Span]:
    """Join characters that follow each other on a line, marking those raised or lowered."""
    phrase: Span | None = None
    script, is_raised, space = "", False, ""
    far_away = Span("end", math.inf, math.inf, 0, 1)  # Ends the last phrase, and is never yielded.
    for order, character in enumerate([*characters, far_away]):
        if character.text.isspace():
            space = " " if character.text not in "\r\n" else space or "\n"
            continue
        if phrase is not None:
            rise, gap = (character.y - phrase.y) / phrase.size, phrase.gap_to(character)
            is_near = gap < _CELL_GAP * phrase.size and not (space and phrase.text.endswith("__"))
            is_small = character.size < 0.9 * phrase.size
            is_script = is_near and is_small and (0.15 < rise < 0.7 or -0.5 < rise < -0.07)
            if script and not (is_script and is_raised == (rise > 0)):
                phrase.text += (notation.superscript if is_raised else notation.subscript)(script)
                script = ""
            if is_script or (is_near and abs(rise) < 0.2):
                if is_script:
                    script += (" " if space and gap > 0.1 * phrase.size else "") + character.text
                    is_raised = rise > 0
                else:
                    # PDFium ends the line after a raised character, even in the middle of a word.
                    is_spaced = space == " " or (space and gap > 0.1 * phrase.size)
                    phrase.text += (" " if is_spaced else "") + character.text
                    phrase.size = character.size
                phrase.left = min(phrase.left, character.left)
                phrase.right = max(phrase.right, character.right)
                space = ""
                continue
            yield phrase
        phrase, space = character, ""
        phrase.order = order


def _sweeps(phrases: Iterable[Span]) -> Iterator[list[Span]]:
    """Split the phrases wherever the drawing goes back up the page."""
    sweep: list[Span] = []
    for phrase in phrases:
        if sweep and phrase.y - sweep[-1].y > 2 * phrase.size:
            yield sweep
            sweep = []
        sweep.append(phrase)
    yield sweep


@dataclass
class _Column:
    lines: dict[int, list[Span]] = field(default_factory=dict)  # By their baseline, rounded.
    left: float = math.inf
    top: float = -math.inf
    bottom: float = math.inf

    def line_near(self, span: Span, tolerance: float) -> list[Span] | None:
        reach = min(tolerance * span.size, 50)
        heights = range(round(span.y - reach), round(span.y + reach) + 1)
        found = [self.lines[height] for height in heights if height in self.lines]
        return min(found, key=lambda line: abs(line[0].y - span.y), default=None)

    def add(self, span: Span, tolerance: float = _SAME_LINE) -> None:
        line = self.line_near(span, tolerance) or self.lines.setdefault(round(span.y), [])
        line.append(span)
        self.left = min(self.left, span.left)
        self.top, self.bottom = max(self.top, span.y), min(self.bottom, span.y)

    def text(self) -> str:
        rows = [_cells(self.lines[height]) for height in sorted(self.lines, reverse=True)]
        return "\n".join(_block_text(block) for block in _blocks(rows))


def _is_new_column(sweep: list[Span], columns: list[_Column]) -> bool:
    """Return whether a sweep is a column of its own, and not more cells for the lines beside it."""
    pairs = []
    for phrase in sweep:
        for column in columns:
            line = column.line_near(phrase, 0.7)
            if line and all(phrase.gap_to(other) > 0 for other in line):
                pairs.append((phrase, min(line, key=phrase.gap_to)))
                break
    if len(pairs) < 3:
        return False
    aligned = sum(abs(new.y - old.y) < 0.3 * new.size for new, old in pairs)
    lengths = [median(len(span.text) for span in side) for side in zip(*pairs, strict=True)]
    return min(lengths) >= _PROSE_CHARACTERS or aligned < 0.6 * len(pairs)


def _column_of(span: Span, columns: list[_Column]) -> _Column:
    if span.y < min(column.bottom for column in columns) - span.size:
        return columns[-1]
    for column in reversed(columns):
        if column.left <= span.left + span.size and span.y <= column.top + span.size:
            return column
    return columns[0]


def _cells(line: list[Span]) -> list[Span]:
    """Join a line's neighbouring phrases, from left to right."""
    groups: list[list[Span]] = []
    right = -math.inf
    for span in sorted(line, key=lambda it: it.left):
        is_item = groups and len(line) == 2 and _LIST_MARK.fullmatch(groups[0][0].text)
        if is_item or span.left - right < _CELL_GAP * span.size:
            groups[-1].append(span)
        else:
            groups.append([span])
        right = max(right, span.right)
    cells = []
    for group in groups:
        edges = group[0].left, max(span.right for span in group)
        if any(unicodedata.bidirectional(it) in ("R", "AL") for span in group for it in span.text):
            group.sort(key=lambda it: it.order)
        cells.append(Span(" ".join(it.text for it in group), *edges, group[0].y, group[0].size))
    return cells


def _blocks(rows: list[list[Span]]) -> Iterator[list[list[Span]]]:
    """Group the rows that may form a table. Any other row is a block of its own."""
    block: list[list[Span]] = []
    for row in rows:
        if block:
            widest = max(block, key=len)
            drop = (block[-1][0].y - row[0].y) / row[0].size
            is_wrapped = drop < 1.6 and sum(row[0].gap_to(cell) < 0 for cell in widest) == 1
            if len(widest) < 2 or not (drop < 4 if len(row) > 1 else is_wrapped):
                yield block
                block = []
        block.append(row)
    if block:
        yield block


def _block_text(rows: list[list[Span]]) -> str:
    """Write a table with its empty cells, so that each value stays under its own heading."""
    width = max(map(len, rows))
    if sum(len(row) > 1 for row in rows) < 2:
        return "\n".join("\t".join(cell.text for cell in row) for row in rows)
    full = [row for row in rows if len(row) == width]
    columns = [
        Span("", min(it.left for it in cells), max(it.right for it in cells), 0, 0)
        for cells in zip(*full, strict=True)
    ]
    is_flush_left = abs(median(row[0].left for row in rows) - full[0][0].left) < 1
    table = []
    for row in rows:
        texts: dict[int, str] = defaultdict(str)
        start = 0
        for index, cell in enumerate(row):
            free = range(start, width - len(row) + index + 1)
            place = min(free, key=lambda it: cell.gap_to(columns[it]))
            if is_flush_left and cell.gap_to(columns[place]) > 0:
                # A heading at the left of its column names everything up to the next heading, such
                # as a number at the column's right.
                place = max((it for it in free if columns[it].left <= cell.left), default=place)
            texts[place], start = cell.text, place + 1
        table.append([Cell(texts[place]) for place in range(width)])
    return notation.table(table)
