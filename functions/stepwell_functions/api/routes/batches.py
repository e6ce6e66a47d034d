"""Routes for batches."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from stepwell import spreadsheets
from stepwell.service.batches import control, export, views
from stepwell.service.batches.requests import Allowance, NewBatch
from stepwell.service.batches.views import BatchStatus, BatchView, ItemStatus, ItemView
from stepwell.store.pages import Page
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import MAX_INTEGER, Cursor, Limit, Member, Viewer

router = APIRouter(route_class=KeyedRoute, tags=["batches"])

Key = Annotated[str | None, Header(max_length=256)]
After = Annotated[int, Query(ge=0, le=MAX_INTEGER, description="The last page's `next`.")]
_UNCHANGED = Allowance()


@router.post("/batches", status_code=202)
async def create_batch(visit: Member, body: NewBatch, idempotency_key: Key = None) -> BatchView:
    scope = visit.scope(body.tenant)
    id = await control.create(visit.platform, scope, body, idempotency_key or None)
    return await views.get_batch(scope, id)


@router.get("/batches")
async def list_batches(
    visit: Viewer,
    status: BatchStatus | None = None,
    user: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[BatchView]:
    """Newest first."""
    scope = visit.scope()
    return await views.list_batches(scope, status=status, user=user, cursor=cursor, limit=limit)


@router.get("/batches/{id}")
async def get_batch(visit: Viewer, id: str) -> BatchView:
    return await views.get_batch(await visit.scope_of(id), id)


@router.get("/batches/{id}/items")
async def list_batch_items(
    visit: Viewer, id: str, status: ItemStatus | None = None, cursor: After = 0, limit: Limit = 50
) -> Page[ItemView]:
    """In the source's order."""
    await views.get_batch(scope := await visit.scope_of(id), id)
    return await views.list_items(scope, id, status=status, after=cursor, limit=limit)


@router.get("/batches/{id}/export", response_class=StreamingResponse)
async def export_batch(
    visit: Viewer,
    id: str,
    format: Literal["jsonl", "csv"] = "jsonl",
    status: ItemStatus | None = None,
) -> StreamingResponse:
    """Every item, as one file."""
    layout = await export.layout_of(scope := await visit.scope_of(id), id)
    if format == "csv":
        pieces, media_type = export.as_csv(scope, id, status, layout), spreadsheets.MEDIA_TYPE
    else:
        pieces, media_type = export.as_json_lines(scope, id, status), "application/x-ndjson"
    headers = {"Content-Disposition": f'attachment; filename="{id}.{format}"'}
    return StreamingResponse(pieces, 200, headers, media_type)


@router.post("/batches/{id}/cancel")
async def cancel_batch(visit: Member, id: str) -> BatchView:
    """It keeps its results, and can be resumed."""
    await control.cancel(visit.platform, scope := await visit.scope_of(id), id)
    return await views.get_batch(scope, id)


@router.post("/batches/{id}/resume")
async def resume_batch(visit: Member, id: str, body: Allowance = _UNCHANGED) -> BatchView:
    """Goes on with its pending items. It also changes the allowance of one that is running."""
    await control.resume(visit.platform, scope := await visit.scope_of(id), id, body)
    return await views.get_batch(scope, id)


@router.post("/batches/{id}/retry")
async def retry_batch(visit: Member, id: str, body: Allowance = _UNCHANGED) -> BatchView:
    """Resumes it, with its failed items pending again."""
    await control.retry(visit.platform, scope := await visit.scope_of(id), id, body)
    return await views.get_batch(scope, id)
