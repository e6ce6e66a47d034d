"""Turns a file's bytes into text. The encoding is the declared one or UTF-8, and never a guess."""

import codecs
import io
from collections.abc import Iterator
from email.message import Message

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
# Some clients add a charset to every media type, even that of a file which is not text.
_OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# The web's encodings of these names have more characters than Python's.
_SUPERSETS = {"gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}


def marked_encoding(data: bytes) -> str | None:
    """Return the encoding that the file's byte order mark declares, if it has one."""
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), None)


def charset_of(media_type: str | None) -> str | None:
    """Return the charset that a media type such as `text/plain; charset=koi8-r` declares."""
    header = Message()
    header["Content-Type"] = media_type or ""
    return header.get_content_charset()


def with_charset(media_type: str, claimed: str | None) -> str:
    """Add the charset of a media type that was claimed, if it has one, to the detected type."""
    charset = charset_of(claimed)
    return f"{media_type}; charset={charset}" if codec_of(charset) else media_type


def codec_of(charset: str | None) -> str | None:
    """Return the codec for a charset as browsers understand it, or None if they don't know it.

    For example, a file that is labelled ISO-8859-1 is in Windows-1252.
    """
    if not charset:
        return None
    import webencodings

    found = webencodings.lookup(charset)
    if found is None or found.name in ("replacement", "x-user-defined"):
        return None
    return _SUPERSETS.get(found.name, str(found.codec_info.name))


def as_utf8(data: bytes, charset: str | None) -> bytes:
    """Convert a file from a declared charset. A byte order mark takes priority over the charset.

    The result has such a mark, so that a declaration inside the file is not applied to it again.
    """
    codec = None if marked_encoding(data) else codec_of(charset)
    if codec is None or data.startswith(_OFFICE_SIGNATURES):
        return data
    try:
        return data.decode(codec).encode("utf-8-sig")
    except UnicodeError:
        problem = f"is not in its declared encoding, {charset}. {SAVE_AS_UTF8}"
        raise Unreadable("corrupt", problem) from None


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
