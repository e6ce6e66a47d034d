"""Reads CSV and JSON. Each record becomes one line with its field names, so it can stand alone."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any

from stepwell.memory.documents.decoding import lines
from stepwell.memory.documents.sections import Section, Unreadable

MAX_JSON_BYTES = 20_000_000  # A JSON file is parsed whole.
GROUP_CHARACTERS = 700  # The size of a group of records that is cited together: about one chunk.
MAX_LABEL_CHARACTERS = 200  # A label is repeated for each value. A longer name is given once.
_TOP_LINES = 50


def csv_rows(data: bytes) -> Iterator[Section]:
    return _grouped("row", labelled(csv_cells(data)))


def csv_cells(data: bytes, *, strict: bool = False) -> Iterator[list[str]]:
    source = lines(data)
    top = list(islice(source, _TOP_LINES))
    # Excel writes this line.
    if top and (hint := re.fullmatch(r"sep=(.)\n", top[0], re.IGNORECASE)):
        delimiter, top = hint[1], top[1:]
    else:
        delimiter = max(";\t,|", key=lambda mark: _agreement(top, mark))
    rows = csv.reader(chain(top, source), delimiter=delimiter, skipinitialspace=True, strict=strict)
    return _closed(rows)


def labelled(rows: Iterable[Sequence[str]]) -> Iterator[tuple[int, str]]:
    """Yield each row's spreadsheet number, and its cells labelled with the header's names.

    A row above the header with one cell filled is a title.
    """
    tidy = ([" ".join(cell.split()) for cell in row] for row in rows)
    names: list[str] = []
    labels: list[str] = []
    unused = 0
    for number, row in enumerate(tidy, 1):
        if not names and len(row) - row.count("") > 1:
            names, labels, unused = row, [_label(name) for name in row], number
        elif any(row):
            if unused and labels != names:
                yield unused, "; ".join(filter(None, names))
            unused = 0
            yield number, _record(zip(chain(labels, repeat("")), row, strict=False))
    if unused:
        yield unused, "; ".join(filter(None, names))


def _agreement(top: list[str], delimiter: str) -> tuple[int, int]:
    """Score a delimiter: return how many rows it splits into the same width, and that width."""
    rows = _closed(csv.reader(top, delimiter=delimiter, skipinitialspace=True))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def json_values(data: bytes) -> Iterator[Section]:
    if len(data) > MAX_JSON_BYTES:
        problem = f"is JSON of over {MAX_JSON_BYTES:,} bytes. Save it as JSON Lines, in .jsonl."
        raise Unreadable("unsupported", problem)
    try:
        document = json.loads("".join(lines(data)))
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _not_json(error.lineno, error) from None
        yield from json_lines(data)
        return
    for key, value in document.items() if isinstance(document, dict) else [("", document)]:
        label = _label(key)
        if label != key:
            yield Section(key)
        if isinstance(value, list):
            items = (_record(_fields(item, label)) for item in value)
            yield from _grouped(f"{label} item".strip(), enumerate(items, 1))
        else:
            yield Section(_record(_fields(value, label)), heading=label)


def json_lines(data: bytes) -> Iterator[Section]:
    filled = ((number, line) for number, line in enumerate(lines(data), 1) if line.strip())
    return _grouped("line", ((number, _json_line(number, line)) for number, line in filled))


def json_entries(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yield each line's number with its value, or with a ValueError if the line is invalid."""
    from stepwell.project.yaml_files import parse_strict_json  # Imported late, since it loads YAML.

    for number, line in enumerate(lines(data), 1):
        if line.strip():
            try:
                yield number, parse_strict_json(line)
            except json.JSONDecodeError as error:
                yield number, ValueError(f"is not valid JSON: {error.msg}")
            except RecursionError:
                yield number, ValueError("is nested too deeply")
            except ValueError as problem:
                yield number, problem


def _closed(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """Yield the rows, and raise a CSV error as `Unreadable`."""
    try:
        yield from rows
    except csv.Error as error:
        problem = f"is not valid CSV: {error}. Look for a quotation mark that is not closed."
        raise Unreadable("corrupt", problem) from None


def _json_line(number: int, line: str) -> str:
    try:
        return _record(_fields(json.loads(line), ""))
    except json.JSONDecodeError as error:
        raise _not_json(number, error) from None


def _not_json(line: int, error: json.JSONDecodeError) -> Unreadable:
    return Unreadable("corrupt", f"is not valid JSON, at line {line}: {error.msg}.")


def _fields(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            name = f"{path}.{key}" if path else key
            if len(name) > MAX_LABEL_CHARACTERS and len(key) >= MAX_LABEL_CHARACTERS // 2:
                yield "", key  # The label leaves part of it out.
            yield from _fields(item, _label(name))
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, path)
    elif value is not None:
        yield path, value if isinstance(value, str) else json.dumps(value)


def _label(name: str) -> str:
    half = MAX_LABEL_CHARACTERS // 2
    return name if len(name) <= MAX_LABEL_CHARACTERS else f"{name[:half]}…{name[1 - half :]}"


def _record(fields: Iterable[tuple[str, str]]) -> str:
    return "; ".join(f"{name}: {value}" if name else value for name, value in fields if value)


def _grouped(unit: str, records: Iterable[tuple[int, str]]) -> Iterator[Section]:
    text, first, last = "", 0, 0
    for number, record in records:
        if text and len(text) + len(record) > GROUP_CHARACTERS:
            yield _section(text, unit, first, last)
            text = ""
        first, last = first if text else number, number
        text += f"{record}\n"
    yield _section(text, unit, first, last)


def _section(text: str, unit: str, first: int, last: int) -> Section:
    return Section(text, heading=f"{unit} {first}" if first == last else f"{unit}s {first}-{last}")
