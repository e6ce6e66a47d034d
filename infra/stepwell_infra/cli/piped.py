"""Reads piped input as UTF-8 text. If stdin is a terminal, nothing is read."""

import sys
from io import BytesIO, TextIOWrapper

from stepwell.errors import RequestError


def piped_text() -> str:
    if not sys.stdin or sys.stdin.isatty():
        return ""
    try:
        return TextIOWrapper(BytesIO(sys.stdin.buffer.read()), "utf-8-sig").read().rstrip("\n")
    except UnicodeDecodeError:
        raise RequestError("The piped text is not UTF-8. Convert it first.") from None


def text_or_piped(text: str) -> str:
    return piped_text() if text == "-" else text
