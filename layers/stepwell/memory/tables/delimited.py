"""Reads CSV whose cells are separated by commas, semicolons, tabs or bars, or has one column."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from stepwell.memory.documents.decoding import lines
from stepwell.memory.documents.sections import Unreadable
from stepwell.memory.tables.sheets import TOP_ROWS, HeaderTest, Row, is_value, trimmed

_DELIMITERS = "\t;,|"  # Of two that fit equally well, the earlier is less likely to be in the text.
_ONE_COLUMN = "\uffff"  # No text holds this character, so it splits nothing.
_ENCODING_ADVICE = 'In Excel, save it as "CSV UTF-8", or send the workbook (.xlsx).'
_TOP_LINES = 500  # The delimiter is chosen from these lines. A cell may take many of them.
# Excel reads this line as the choice of a delimiter, and does not show it as a row.
_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_FENCE = re.compile(r"```\w*\s*")


def rows(data: bytes, is_header: HeaderTest | None = None) -> Iterator[Row]:
    source = lines(data, advice=_ENCODING_ADVICE)
    top = list(islice(source, _TOP_LINES))
    hint = _HINT.fullmatch(top[0]) if top else None
    if hint:
        yield from _rows(chain(top[1:], source), hint[1])
        return
    if top and _FENCE.fullmatch(top[0]):  # The table was copied from Markdown.
        top, source = list(_without_fences(top)), _without_fences(source)
    yield from _rows(chain(top, source), _delimiter(top, is_header))


def _without_fences(source: Iterable[str]) -> Iterator[str]:
    return ("\n" if _FENCE.fullmatch(line) else line for line in source)


def _rows(source: Iterable[str], delimiter: str) -> Iterator[Row]:
    row_lines: list[str] = []

    def remembered() -> Iterator[str]:
        for line in source:
            row_lines.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    while True:
        number += 1
        row_lines.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if len(row_lines) > 1 or "expected after" not in str(error):
                raise _invalid(number, error) from None
            cells = _split_keeping_quotes(row_lines[0], delimiter)
        # A file that was joined from several has a byte order mark at the start of each.
        filled = trimmed([cell.lstrip("\ufeff").strip() for cell in cells])
        if filled:
            yield Row(number, filled, width=len(cells))


def _split_keeping_quotes(line: str, delimiter: str) -> list[str]:
    """Split a line that has text after a closing quotation mark, as in `"Dune" was late`."""
    mark = re.escape(delimiter)
    cell = re.compile(rf' *+(?:"((?:[^"]|"")*+)" *+|([^{mark}]*+)){mark}')
    found = cell.findall(line.rstrip("\n") + delimiter)
    return [quoted.replace('""', '"') or plain for quoted, plain in found]


def _invalid(number: int, error: csv.Error) -> Unreadable:
    is_long = "field limit" in str(error)
    cause = f"a cell of over {csv.field_size_limit():,} characters, or " if is_long else ""
    problem = f"is not valid CSV: row {number} has {cause}a quotation mark that is not closed."
    return Unreadable("corrupt", problem)


def _delimiter(top: list[str], is_header: HeaderTest | None) -> str:
    """Choose the delimiter. One that gives the header that the caller needs comes first."""
    samples = {mark: _sample(top, mark) for mark in (*_DELIMITERS, _ONE_COLUMN)}
    ranked = sorted(_DELIMITERS, key=lambda mark: _score(samples[mark], top, mark), reverse=True)
    likely = [mark for mark in ranked if _is_table(samples[mark], top, mark)]
    if is_header:
        for mark in (*likely, _ONE_COLUMN, *ranked):
            split = (row for row in samples[mark] if row.width > 1 or mark == _ONE_COLUMN)
            if any(is_header(row.cells) for row in split):
                return mark
    return likely[0] if likely else _ONE_COLUMN


def _sample(top: list[str], delimiter: str) -> list[Row]:
    sample: list[Row] = []
    with suppress(Unreadable):  # The lines may end in the middle of a quoted cell.
        for row in islice(_rows(top, delimiter), TOP_ROWS):
            sample.append(row)
    return sample


def _score(sample: list[Row], top: list[str], delimiter: str) -> tuple[int, bool, int]:
    """Score a delimiter by how many rows it splits alike, less the later rows that it misses."""
    split = [row for row in sample if row.width > 1]
    if not split:
        return -TOP_ROWS, False, 0
    [(width, count)] = Counter(row.width for row in split).most_common(1)
    missed = sum(row.width == 1 and row.number > split[0].number for row in sample)
    return count - missed, not _is_punctuation(top, delimiter), width


def _is_table(sample: list[Row], top: list[str], delimiter: str) -> bool:
    """Whether the delimiter separates columns, and is not just in the text of a single column."""
    split = [row for row in sample if row.width > 1]
    if not split or sample[0].width > 1:
        return bool(split)
    # The first row is either a title above a table, or the header of a single column.
    below = sample[sample.index(split[0]) :]
    is_set_apart = split[0].number > len(sample) - len(below) + 1
    most_alike = max(Counter(row.width for row in split).values())
    has_numbers = any(is_value(cell) for row in split[1:] for cell in row.cells)
    return (
        (most_alike > 1 or is_set_apart)
        and 2 * len(split) > len(below)
        and not all(is_value(cell) for row in split for cell in row.filled)
        and (
            is_set_apart
            or not _is_punctuation(top, delimiter)
            or (has_numbers and most_alike == len(below))
        )
    )


def _is_punctuation(top: list[str], delimiter: str) -> bool:
    """Whether a space follows the delimiter in the first line that has it, as in a sentence."""
    first = next((line for line in top if delimiter in line), "")
    return delimiter in ",;" and first.count(f"{delimiter} ") == first.rstrip().count(delimiter)
