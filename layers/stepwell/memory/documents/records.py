"""Reads tables and JSON. Each record becomes one line with its field names, to stand alone."""

import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from stepwell.memory.documents.decoding import lines
from stepwell.memory.documents.sections import Section, Unreadable
from stepwell.memory.tables.reading import check_workbook, read_sheets
from stepwell.memory.tables.text import MAX_LABEL_CHARACTERS, Sample, sheet_lines, short_label

MAX_JSON_BYTES = 20_000_000  # A JSON file is parsed whole.
GROUP_CHARACTERS = 700  # The size of a group of records that is cited together: about one chunk.


def table_rows(data: bytes) -> Iterator[Section]:
    """Yield the rows of a CSV file, or of each sheet of a workbook."""
    for sheet in read_sheets(data):
        for is_row, run in groupby(sheet_lines(sheet), key=lambda line: line.number > 0):
            if not is_row:
                yield from (Section(line.text, heading=sheet.name) for line in run)
                continue
            for section in _grouped("row", ((line.number, line.text) for line in run)):
                place = f"{sheet.name} > {section.heading}" if sheet.name else section.heading
                yield replace(section, heading=place)


def workbook_rows(data: bytes) -> Iterator[Section]:
    check_workbook(data)
    return table_rows(data)


def json_values(data: bytes) -> Iterator[Section]:
    if len(data) > MAX_JSON_BYTES:
        problem = f"is JSON of over {MAX_JSON_BYTES:,} bytes. Save it as JSON Lines, in .jsonl."
        raise Unreadable("unsupported", problem)
    try:
        document = _parsed("".join(lines(data)))
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _not_json(error.lineno, error) from None
        yield from json_lines(data)
        return
    for key, value in document.items() if isinstance(document, dict) else [("", document)]:
        label = short_label(key)
        if label != key:
            yield Section(key)
        if value and isinstance(value, list):
            items = (_record(_fields(item, label)) for item in value)
            yield from _grouped(f"{label} item".strip(), enumerate(items, 1))
        else:
            yield Section(_record(_fields(value, label)), heading=label)


def json_lines(data: bytes) -> Iterator[Section]:
    filled = ((number, line) for number, line in enumerate(lines(data), 1) if line.strip())
    values = ((number, _json_line(number, line)) for number, line in filled)
    return _grouped("line", ((number, _record(_fields(value, ""))) for number, value in values))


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


def describe_json_lines(data: bytes, deadline: float) -> str:
    """Describe a JSON Lines file. Lines are counted until `time.monotonic()` passes `deadline`."""
    sample, is_whole = Sample(names=[], unit="line"), True
    names: dict[str, None] = {}
    for number, line in enumerate(lines(data), 1):
        if line.strip():
            value = _json_line(number, line)
            names.update(dict.fromkeys(value if isinstance(value, dict) else ()))
            sample.add(number, _record(_fields(value, "")))
            if time.monotonic() > deadline:
                is_whole = False
                break
    return replace(sample, names=list(names)).described(is_whole=is_whole)


def _json_line(number: int, line: str) -> Any:
    try:
        return _parsed(line)
    except json.JSONDecodeError as error:
        raise _not_json(number, error) from None


def _parsed(text: str) -> Any:
    """Parse JSON, keeping each number's digits as written and every value of a repeated key."""
    return json.loads(text, parse_float=str, object_pairs_hook=_with_repeats)


def _with_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return {key: found if len(found) > 1 else found[0] for key, found in values.items()}


def _not_json(line: int, error: json.JSONDecodeError) -> Unreadable:
    return Unreadable("corrupt", f"is not valid JSON, at line {line}: {error.msg}.")


def _fields(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if value and isinstance(value, dict):
        for key, item in value.items():
            name = f"{path}.{key}" if path else key
            if len(name) > MAX_LABEL_CHARACTERS and len(key) >= MAX_LABEL_CHARACTERS // 2:
                yield "", key  # The label leaves part of it out.
            yield from _fields(item, short_label(name))
    elif value and isinstance(value, list):
        # The index tells which fields belong to one item.
        for index, item in enumerate(value):
            is_nested = isinstance(item, list | dict)
            yield from _fields(item, short_label(f"{path}[{index}]") if is_nested else path)
    elif value and isinstance(value, str):
        yield path, value
    elif path or value not in ([], {}):  # An empty document has no text.
        yield path, json.dumps(value)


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
