"""Reads plain text, Markdown and HTML. Text and Markdown are read one line at a time."""

import io
import re
from collections.abc import Iterable, Iterator

from stepwell.memory.documents.decoding import as_utf8, lines
from stepwell.memory.documents.sections import (
    MAX_TITLE_CHARACTERS,
    SECTION_CHARACTERS,
    Outline,
    Section,
    Unreadable,
)

MAX_HTML_BYTES = 10_000_000  # A page is parsed whole.

Block = tuple[int, str]  # A heading's level, or 0 for text, and the words.

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t\xa0]+(.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|--+)\s*")
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,})")


def plain(data: bytes) -> Iterator[Section]:
    return under_headings(plain_blocks(data))


def plain_blocks(data: bytes) -> Iterator[Block]:
    return ((0, line) for line in lines(data))


def markdown(data: bytes) -> Iterator[Section]:
    return under_headings(_blocks(lines(data)))


def html(data: bytes) -> Iterator[Section]:
    return under_headings(html_blocks(data))


def html_blocks(data: bytes) -> Iterator[Block]:
    from stepwell.memory.documents import markup

    if len(data) > MAX_HTML_BYTES:
        raise Unreadable("unsupported", f"is HTML of over {MAX_HTML_BYTES:,} bytes. Split it.")
    source = "".join(lines(as_utf8(data, markup.declared_charset(data))))
    _, text = markup.convert(source)
    return _blocks(io.StringIO(text, newline=None))


def under_headings(blocks: Iterable[Block]) -> Iterator[Section]:
    """Group blocks into sections. A heading with nothing under it is kept as text."""
    outline, text = Outline(), ""
    bare: Block | None = None
    for level, words in blocks:
        is_full = len(text) > SECTION_CHARACTERS * (2 if words.strip() else 1)
        if level or (is_full and not words.startswith("| ")):  # A table stays with its header.
            yield Section(bare[1] if bare and 0 < level <= bare[0] else text, heading=outline.path)
            text = ""
        if level:
            outline.enter(level, words)
            bare = level, words
            if len(words) > MAX_TITLE_CHARACTERS:  # The outline keeps only its beginning.
                text, bare = f"{words}\n\n", None
        else:
            text += words
            bare = None if words.strip() else bare
    yield Section(bare[1] if bare else text, heading=outline.path)


def _blocks(source: Iterable[str]) -> Iterator[Block]:
    """Parse Markdown lines.

    A paragraph's first line is held back in case the next underlines it.
    """
    held, fence, fresh = "", "", True
    for line in source:
        if held and (rule := _UNDERLINE.fullmatch(line)):
            yield 1 if "=" in rule[1] else 2, held
            held, fresh = "", True
            continue
        if held:
            yield 0, held
        held, fence = "", _fence_after(line, fence)
        if heading := None if fence else _HEADING.match(line):
            yield len(heading[1]), re.sub(r"\s#+$", "", heading[2].strip())
        elif fresh and not fence and line[:1].isalnum():
            held = line
        else:
            yield 0, line
        fresh = bool(heading) or not line.strip()
    yield 0, held


def _fence_after(line: str, fence: str) -> str:
    if not (mark := _FENCE.match(line)):
        return fence
    if not fence:
        return mark[1]
    return "" if mark[1].startswith(fence) and not line[mark.end() :].strip() else fence
