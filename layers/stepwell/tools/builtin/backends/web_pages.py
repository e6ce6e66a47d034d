"""Converts a web page to Markdown, keeping its text and links and dropping hidden elements."""

import codecs

from stepwell.memory.documents import markup
from stepwell.memory.documents.decoding import codec_of, marked_encoding


def page_text(html: bytes, charset: str | None, url: str) -> str:
    """Raises UnicodeError if the page declares no encoding and is not UTF-8."""
    declared = marked_encoding(html) or codec_of(charset) or codec_of(markup.declared_charset(html))
    # A stray byte in a declared encoding is shown as U+FFFD, as in a browser. The decoder is
    # incremental, since a long page may have been cut in the middle of a character.
    decoder = codecs.getincrementaldecoder(declared or "utf-8")("replace" if declared else "strict")
    title, text = markup.convert(decoder.decode(html), url=url)
    return f"{title}\n\n{text}".strip()
