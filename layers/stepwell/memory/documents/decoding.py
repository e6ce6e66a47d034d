"""Turns a file's bytes into text. The encoding is the declared one or UTF-8, and never a guess."""

import codecs
import io
from collections.abc import Iterator

from stepwell.memory.documents.sections import Unreadable

SAVE_AS_UTF8 = "Save it as UTF-8."

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def marked_encoding(data: bytes) -> str | None:
    """Return the encoding that the file's byte order mark declares, if it has one."""
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), None)


def lines(data: bytes, *, advice: str = SAVE_AS_UTF8) -> Iterator[str]:
    """Yield the decoded lines, without a byte order mark and with line feeds as line ends.

    `advice` is the sentence that tells the user what to do with a file in another encoding.
    """
    encoding = marked_encoding(data) or "utf-8"
    try:
        for line in io.TextIOWrapper(io.BytesIO(data), encoding):
            if "\x00" in line:
                raise Unreadable("corrupt", f"holds binary data, or is not UTF-8 text. {advice}")
            yield line
    except UnicodeError:
        name = encoding.removesuffix("-sig").upper()
        raise Unreadable("corrupt", f"is not {name} text. {advice}") from None
