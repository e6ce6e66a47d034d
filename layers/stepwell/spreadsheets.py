"""Writes CSV in which a spreadsheet never treats a string as a formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

MEDIA_TYPE = "text/csv; charset=utf-8"

_MARK = "\ufeff"  # Without this byte order mark, Excel misreads UTF-8.
# Text that starts with one of these gets an apostrophe in front. The apostrophe is itself listed,
# so dropping one leading apostrophe always restores the text.
_LEADS = tuple("=+-@\uff1d\uff0b\uff0d\uff20'")
# A negative number starts like a formula, but with an apostrophe it would be left out of a sum.
_NEGATIVE_NUMBER = re.compile(r"-[$€£¥]?(\d+([.,]\d+)*|\.\d+)([eE][-+]?\d+)?( ?[%€])?", re.ASCII)


def header(columns: Sequence[str]) -> str:
    """Return a file's first line, which holds the byte order mark and the columns' names."""
    return _MARK + lines([columns])


def lines(rows: Iterable[Iterable[Any]]) -> str:
    """Format rows. All text is quoted, since some spreadsheets split on semicolons and tabs."""
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return out.getvalue()


def table(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Return a whole CSV file, with its header."""
    return header(columns) + lines([row.get(name) for name in columns] for row in rows)


def _cell(value: Any) -> str | float:
    match value:
        case None:
            return ""
        case bool() | dict() | list():
            return json.dumps(value, ensure_ascii=False)
        case int() | float():
            return value
        case date():
            return value.isoformat()
    text = str(value)
    if _NEGATIVE_NUMBER.fullmatch(text):
        return text
    is_risky = text.lstrip().startswith(_LEADS) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if is_risky else text
