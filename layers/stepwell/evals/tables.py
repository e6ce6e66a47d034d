"""Reads cases from JSON Lines and CSV, numbered as an editor or a spreadsheet shows them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from stepwell.evals.cases import KEYS
from stepwell.memory.documents.records import csv_cells, json_entries
from stepwell.project.yaml_files import parse_strict_json

# A case's location, and either its fields or the ValueError from parsing it.
Entry = tuple[str, Any]


def json_lines(data: bytes) -> Iterator[Entry]:
    return ((f"line {number}", value) for number, value in json_entries(data))


def csv_rows(data: bytes) -> Iterator[Entry]:
    """Yield the cases of a CSV file. The header is the first row that has an `input` cell."""
    rows = enumerate(csv_cells(data, strict=True), 1)
    headers = ([_key(cell) for cell in row] for _, row in rows)
    if not (keys := next((header for header in headers if "input" in header), None)):
        raise ValueError(f"has no column named input. Its header may have: {', '.join(KEYS)}")
    if repeated := next((key for key in keys if key and keys.count(key) > 1), None):
        raise ValueError(f"has two columns named {repeated}. Put values on lines of one cell")
    for number, row in rows:
        if any(map(str.strip, row)) and [_key(cell) for cell in row] != keys:
            try:
                yield f"row {number}", _fields(keys, [cell.strip() for cell in row])
            except ValueError as problem:
                yield f"row {number}", problem


def _key(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.strip().lower())


def _fields(keys: list[str], row: list[str]) -> dict[str, Any]:
    named = [*keys, *[""] * len(row)]
    for column, (key, cell) in enumerate(zip(named, row, strict=False), 1):
        is_row_number = column == 1 and cell.isdigit()
        if cell and not key and not is_row_number:
            raise ValueError(f"column {column} has no name. Name it, or put quotes around commas")
    return {key: _cell(key, cell) for key, cell in zip(keys, row, strict=False) if key and cell}


def _cell(key: str, text: str) -> Any:
    if key in ("context", "schema", "output_schema"):
        return _json(text, f"{key}: ")
    if key in ("tools", "not_tools"):
        return re.findall(r"""[^\s,;\[\]"']+""", text)
    if key in ("contains", "not_contains"):
        is_list = text.startswith('["')
        return _json(text, f"{key}: ") if is_list else list(filter(str.strip, text.splitlines()))
    return text


def _json(text: str, within: str = "") -> Any:
    try:
        return parse_strict_json(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{within}is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"{within}is nested too deeply") from None
