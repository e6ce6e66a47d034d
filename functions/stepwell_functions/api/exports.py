"""Streams a whole list as CSV or JSON Lines, reading one page at a time to bound memory."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Annotated, Any, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from stepwell import spreadsheets
from stepwell.store.pages import Page

PAGE = 2000

Format = Annotated[
    Literal["json", "jsonl", "csv"],
    Query(description="`jsonl` and `csv` give all that matches, whatever `limit` is."),
]
Read = Callable[[str | None, int], Awaitable[Page[Any]]]  # Takes a cursor and a limit.

_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": spreadsheets.MEDIA_TYPE}


async def export(
    name: str, format: str, columns: Sequence[str], read: Read, cursor: str | None
) -> StreamingResponse:
    """Return a response that streams every page of `read` as a file.

    If a later page fails, the connection is broken, so that a partial file never looks complete.
    """

    async def pieces(page: Page[Any]) -> AsyncIterator[str]:
        if format == "csv":
            yield spreadsheets.header(columns)
        yield _text(page.items, format, columns)
        while page.next:
            page = await read(page.next, PAGE)
            yield _text(page.items, format, columns)

    headers = {"Content-Disposition": f'attachment; filename="{name}.{format}"'}
    return StreamingResponse(pieces(await read(cursor, PAGE)), 200, headers, _MEDIA_TYPES[format])


def _text(items: list[BaseModel], format: str, columns: Sequence[str]) -> str:
    if format == "csv":
        return spreadsheets.lines([getattr(item, name) for name in columns] for item in items)
    return "".join(item.model_dump_json(include=set(columns)) + "\n" for item in items)
