"""Routes for a run's files. Files are untrusted, so browsers are told never to render them."""

from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from stepwell.memory.attachments import store
from stepwell.memory.attachments.intake import uploads_of
from stepwell.memory.knowledge.documents import MAX_BYTES, too_large
from stepwell.runs.start import Name
from stepwell.store.ids import new_id
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import AnyMember, AnyViewer
from stepwell_functions.api.problems import TooLarge

router = APIRouter(route_class=KeyedRoute, tags=["attachments"])

_BYTES = "application/octet-stream"
_BODY: dict[str, Any] = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}


class NewUpload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    size: int = Field(gt=0, strict=True, description="In bytes, exactly.")
    user: Name | None = Field(None, description="The user of the run that will attach the file.")
    tenant: str | None = Field(None, description="For an owner's key.")


class Upload(BaseModel):
    id: str = Field(description="Give it as an attachment's or a document's `upload`.")
    url: str = Field(description="PUT the file here within an hour, with no API key.")


@router.post("/uploads", status_code=201)
async def begin_upload(ctx: AnyMember, body: NewUpload) -> Upload:
    """Get a URL for uploading a file that is too big for a request or a queue's message."""
    if body.size > MAX_BYTES:
        raise TooLarge(too_large("The file"))
    id = new_id("upl")
    key = uploads_of(ctx.scope(body.tenant).name, ctx.caller.acting_for(body.user)) + id
    return Upload(id=id, url=await ctx.platform.host.upload_url(key, body.size))


@router.get("/runs/{id}/attachments/{attachment}", response_class=Response, responses={200: _BODY})
async def get_attachment(ctx: AnyViewer, id: str, attachment: str) -> Response:
    file = await store.fetch(await ctx.service().scope_of(id), id, attachment)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(file.data, headers=headers, media_type=_BYTES)
