"""Exports a batch's items as one file, reading a page at a time to bound memory."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from stepwell import spreadsheets
from stepwell.service.batches.tables import row_number
from stepwell.service.batches.views import ItemStatus, ItemView, list_items, no_such_batch
from stepwell.store.database import Scope

PAGE = 200
MAX_BLANK_ROWS = 10_000  # A longer gap between two rows is shortened to this, to bound memory.

_LAYOUT = """
    SELECT columns, header_row, request #> '{output_schema,properties}' AS properties,
        request -> 'metadata' IS NOT NULL OR EXISTS (
            SELECT FROM batch_items i WHERE i.batch = id AND i.request -> 'metadata' IS NOT NULL
        ) AS has_metadata,
        EXISTS (
            SELECT FROM batch_items i JOIN runs r ON r.id = i.run
            WHERE i.batch = batches.id AND (r.copied_files <> '{}' OR EXISTS (
                SELECT FROM attachments a WHERE a.run = r.id AND a.origin = 'tool'
            ))
        ) AS has_files
    FROM batches WHERE id = %s
"""


@dataclass(frozen=True)
class Layout:
    """A spreadsheet's columns: the source's own, and one for each property of the output."""

    fields: list[str]
    properties: list[str]
    has_metadata: bool
    has_files: bool
    header_row: int | None

    @property
    def titles(self) -> list[str]:
        inputs = [f"input.{it}" for it in self.fields] or ["input"]
        outputs = [f"output.{it}" for it in self.properties] or ["output"]
        last = ["metadata"] if self.has_metadata else []
        last += ["files"] if self.has_files else []
        return ["n", "name", "status", *inputs, *outputs, "error", "usd", "run", *last]

    def cells(self, item: ItemView) -> list[Any]:
        inputs = _spread(item.fields, self.fields) or [item.input]
        outputs = _spread(item.output, self.properties) or [item.output]
        error = item.error and item.error.message
        cells = [item.n, item.name, item.status, *inputs, *outputs, error, item.usd, item.run]
        cells += [item.metadata] if self.has_metadata else []
        cells += ["\n".join(file.name for file in item.files)] if self.has_files else []
        return cells


async def layout_of(scope: Scope, id: str) -> Layout:
    if not (row := await scope.row(_LAYOUT, id)):
        raise no_such_batch(id)
    return Layout(
        fields=row["columns"],
        properties=list(row["properties"] or ()),
        has_metadata=row["has_metadata"],
        has_files=row["has_files"],
        header_row=row["header_row"],
    )


async def as_json_lines(scope: Scope, id: str, status: ItemStatus | None) -> AsyncIterator[str]:
    async for page in _pages(scope, id, status):
        yield "".join(item.model_dump_json() + "\n" for item in page)


async def as_csv(
    scope: Scope, id: str, status: ItemStatus | None, layout: Layout
) -> AsyncIterator[str]:
    """Yield the CSV. Unless it is filtered, it has a blank line for each blank row of the source.

    Its rows then line up with the source's from the header down, and can be pasted beside them.
    """
    yield spreadsheets.header(layout.titles)
    last = None if status else layout.header_row
    async for page in _pages(scope, id, status):
        rows: list[list[Any]] = []
        for item in page:
            if last is not None:
                number = row_number(item.name) or last + 1  # An erased item has no name.
                rows += [[]] * min(number - last - 1, MAX_BLANK_ROWS)
                last = number
            rows.append(layout.cells(item))
        yield spreadsheets.lines(rows)


async def _pages(scope: Scope, id: str, status: ItemStatus | None) -> AsyncIterator[list[ItemView]]:
    after: str | None = "0"
    while after:
        page = await list_items(scope, id, status=status, after=int(after), limit=PAGE)
        yield page.items
        after = page.next


def _spread(value: Any, keys: list[str]) -> list[Any]:
    return [value.get(key) if isinstance(value, dict) else None for key in keys]
