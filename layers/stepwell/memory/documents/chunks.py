"""Cuts sections into chunks that fit a small embedding model. No chunk spans two sections.

Sizes are in bytes of UTF-8, which follow tokens across scripts far better than characters do.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from stepwell.memory.documents.sections import Section

CHUNK_BYTES = 900  # About 220 tokens of English. The smallest models read 256.
OVERLAP_BYTES = 150

# From the best place to cut to the worst: paragraphs, lines, sentences, words.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"(?<=\n\n)", r"(?<=\n)", r"(?<=[.!?؟।] )|(?<=[\u3002\uff01\uff1f])", r"(?<= )")
]
_TABLE = re.compile(r"((?:^\|.*\|(?:\n|\Z)){2,}+)", re.MULTILINE)
_RULE = re.compile(r"[-|: ]+\n")


def chunks(sections: Iterable[Section], size: int = CHUNK_BYTES) -> Iterator[Section]:
    for section in sections:
        for text in _packed(_pieces(section.text, size, 0), size):
            if text.strip():
                yield replace(section, text=text.strip())


def _pieces(text: str, size: int, depth: int) -> Iterator[str]:
    if _bytes(text) <= size:
        yield text
    elif depth == len(_BREAKS):
        step = max(1, size // 16)
        yield from (text[start : start + step] for start in range(0, len(text), step))
    elif depth == 1 and _TABLE.search(text):
        for index, part in enumerate(_TABLE.split(text)):
            yield from _table_pieces(part, size) if index % 2 else _pieces(part, size, depth)
    else:
        for part in _BREAKS[depth].split(text):
            yield from _pieces(part, size, depth + 1)


def _table_pieces(table: str, size: int) -> Iterator[str]:
    """Cut a table between its rows, and begin each piece with the header, or else the first row."""
    rows = table.splitlines(keepends=True)
    count = next((number for number, row in enumerate(rows[:5], 1) if _RULE.fullmatch(row)), 1)
    header = "".join(rows[:count])
    if _bytes(header) > size // 2:
        header, count = "", 0
    # The room that is left lets the words before the table share its first chunk.
    room = size - min(OVERLAP_BYTES, size // 4) - _bytes(header)
    piece = ""
    for row in rows[count:]:
        for part in _pieces(row, room, 2):
            if piece and _bytes(piece + part) > room:
                yield header + piece
                piece = ""
            piece += part
    yield header + piece


def _packed(pieces: Iterable[str], size: int) -> Iterator[str]:
    """Join pieces into chunks. Each overlaps the one before, so that a cut loses no context."""
    held: deque[str] = deque()
    used = 0
    for piece in pieces:
        needed = _bytes(piece)
        if used + needed > size and piece.strip():
            yield "".join(held)
            while used > min(OVERLAP_BYTES, size // 4, size - needed):
                used -= _bytes(held.popleft())
        held.append(piece)
        used += needed
    yield "".join(held)


def _bytes(text: str) -> int:
    return len(text.encode())
