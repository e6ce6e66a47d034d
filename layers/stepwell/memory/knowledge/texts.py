"""Rebuilds a document's text from its live passages, since the original file is not kept."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from stepwell.errors import NotFound
from stepwell.memory.documents.chunks import OVERLAP_BYTES
from stepwell.store.database import Row, Scope

MAX_PASSAGES = 2000
_LEAST_OVERLAP = 12  # A shorter match may be chance, and repeating it loses nothing.
_CUT = "[The rest of this document was cut. Search it instead.]"
_READABLE = """
    SELECT DISTINCT base, name FROM documents WHERE passages > 0 AND (base, name) > (%s, %s)
    ORDER BY base, name LIMIT %s
"""
_PASSAGES = """
    SELECT page, heading, text FROM chunks JOIN passages ON passages.id = passage
    WHERE (document, version) = (
        SELECT id, live FROM documents WHERE base = %s AND name = %s ORDER BY tenant = '*' LIMIT 1
    ) ORDER BY passage LIMIT %s
"""


async def readable(scope: Scope, after: tuple[str, str], limit: int) -> list[tuple[str, str]]:
    """Return the base and name of each document that has text."""
    return [(row["base"], row["name"]) for row in await scope.rows(_READABLE, *after, limit)]


async def text_of(scope: Scope, base: str, name: str) -> str:
    if not (rows := await scope.rows(_PASSAGES, base, name, MAX_PASSAGES + 1)):
        raise NotFound(f"{base} has no readable document {name!r}.", code="document_not_found")
    return "\n\n".join([*_sections(rows[:MAX_PASSAGES]), *[_CUT] * (len(rows) > MAX_PASSAGES)])


def _sections(rows: Sequence[Row]) -> Iterator[str]:
    for (page, heading), group in groupby(rows, lambda row: (row["page"], row["heading"])):
        if page:
            yield f"[Page {page}]"
        if heading:
            yield f"# {heading}"
        yield joined([row["text"].removeprefix(f"{heading}\n" if heading else "") for row in group])


def joined(passages: Sequence[str]) -> str:
    """Join consecutive passages, without repeating the text where they overlap."""
    pieces = [passages[0]]
    for last, text in pairwise(passages):
        sizes = range(min(OVERLAP_BYTES, len(text)), _LEAST_OVERLAP - 1, -1)
        shared = next((size for size in sizes if last.endswith(text[:size])), 0)
        pieces.append(text[shared:] if shared else f"\n\n{text}")
    return "".join(pieces)
