"""Stands in for S3's presigned upload URLs, and for the rule that expires old uploads."""

from fastapi import APIRouter, Request, Response

from stepwell.memory.attachments.intake import uploads_of
from stepwell.store.database import Database
from stepwell_infra.local.files import Files

_DRAFTS = "SELECT file FROM stepwell.documents WHERE status = 'pending'"
_UNREAD = """
    SELECT r.tenant, r.user_id, a.source
    FROM stepwell.runs r JOIN stepwell.attachments a ON a.run = r.id
    WHERE r.turn IS NULL AND a.unread AND starts_with(a.source, 'upl_')
    UNION ALL
    SELECT b.tenant, b.user_id, upload #>> '{}'
    FROM stepwell.batches b JOIN stepwell.batch_items i ON i.batch = b.id,
        jsonb_path_query(i.request::jsonb, '$.attachments[*].upload ? (@ != null)') AS upload
    WHERE i.status <> 'succeeded'
"""


def uploads(files: Files) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.put("/uploads")
    async def upload(
        request: Request, key: str = "", expires: str = "", signature: str = ""
    ) -> Response:
        files.check_upload(key, request.headers.get("content-length", ""), expires, signature)
        files.put(key, await request.body())
        return Response()

    return router


async def expire_uploads(files: Files, database: Database) -> None:
    """Delete old uploads that nothing waits for. A laptop may have been off for weeks."""
    async with await database.as_owner() as owner:
        awaited = [row["file"] async for row in await owner.execute(_DRAFTS)]
        async for row in await owner.execute(_UNREAD):
            awaited.append(uploads_of(row["tenant"], row["user_id"]) + row["source"])
    files.expire(awaited)
