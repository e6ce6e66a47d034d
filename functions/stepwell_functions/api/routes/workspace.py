"""Routes for a session's files. Files are untrusted, so browsers are told never to render them."""

from hashlib import sha256
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Header, Query, Request, Response

from stepwell.errors import RequestError
from stepwell.runs.retention import expect_sweep
from stepwell.store.pages import Page
from stepwell.tools.workspace import FileView, Workspace, check_size, missing, normalise
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import AnyMember, AnyViewer

router = APIRouter(route_class=KeyedRoute, prefix="/workspace", tags=["workspace"])

Session = Annotated[str, Query(min_length=1, max_length=256)]
User = Annotated[str, Query(max_length=256, description="The session's user, if it has one.")]
IfMatch = Annotated[str | None, Header(description="Only if the file still has this ETag.")]

_BYTES = "application/octet-stream"
_BODY: dict[str, Any] = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}


class Changed(RequestError):
    code = "file_changed"
    status = 412


@router.get("")
async def list_files(ctx: AnyViewer, session: Session, user: User = "") -> Page[FileView]:
    """List all of a session's files, by path."""
    user = await ctx.user_of(session, user)
    return Page([*(await Workspace(ctx.scope(), user, session).files()).values()])


@router.get("/{path:any_text}", response_class=Response, responses={200: _BODY})
async def get_file(ctx: AnyViewer, path: str, session: Session, user: User = "") -> Response:
    user = await ctx.user_of(session, user)
    content = await Workspace(ctx.scope(), user, session).read(path := normalise(path))
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.rpartition('/')[2])}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "ETag": f'"{sha256(content).hexdigest()}"',
    }
    return Response(content, headers=headers, media_type=_BYTES)


@router.put("/{path:any_text}", openapi_extra={"requestBody": _BODY})
async def put_file(
    ctx: AnyMember,
    request: Request,
    path: str,
    session: Session,
    user: User = "",
    if_match: IfMatch = None,
) -> FileView:
    """Write a file, with its content as the body. The session need not have had a run yet."""
    user = await ctx.user_of(session, user)
    content = await _body(request, path := normalise(path))
    async with ctx.scope().transaction() as tx:
        workspace = await Workspace(tx, user, session).lock()
        _check_unchanged((await workspace.files()).get(path), if_match)
        await workspace.save({path: content})
        await expect_sweep(ctx.platform, tx)
        return (await workspace.files())[path]


@router.delete("/{path:any_text}")
async def delete_file(
    ctx: AnyMember, path: str, session: Session, user: User = "", if_match: IfMatch = None
) -> FileView:
    user = await ctx.user_of(session, user)
    async with ctx.scope().transaction() as tx:
        workspace = await Workspace(tx, user, session).lock()
        if (path := normalise(path)) not in (files := await workspace.files()):
            raise missing(path, files)
        _check_unchanged(files[path], if_match)
        await workspace.save({path: None})
        return files[path]


async def _body(request: Request, path: str) -> bytes:
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise RequestError("Send the file itself as the body, not a form. With curl, use -T FILE.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_size(path, len(body))
    return bytes(body)


def _check_unchanged(file: FileView | None, tags: str | None) -> None:
    if tags is not None and not (file and (tags == "*" or file.sha256 in tags)):
        raise Changed("If-Match: the file has changed since it was read. Read it again.")
