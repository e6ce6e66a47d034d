"""Loads the images that tools returned, for model requests in the same session."""

import base64
from collections.abc import Iterable
from itertools import chain, groupby

from stepwell.models.messages import Image, Message, ToolMessage
from stepwell.models.prompt.images import MARK_START, marked
from stepwell.models.prompt.marks import latest
from stepwell.store.database import Scope

MAX_SHOWN = 8
MAX_SHOWN_BYTES = 12_000_000  # Providers refuse a request of 20 MB, and base64 adds a third.

# An image's id is the start of its digest. Nothing writes to `images`, which holds older runs'.
_IN_SESSION = """
    FROM runs JOIN (
        SELECT run, left(sha256, 16) AS id, media_type, data FROM attachments WHERE origin = 'tool'
        UNION ALL SELECT run, id, media_type, data FROM images
    ) AS images ON runs.id = run
    WHERE images.id = ANY(%s::text[]) AND user_id = %s AND session = %s
"""


async def latest_images(
    scope: Scope, user: str | None, session: str, messages: Iterable[Message]
) -> dict[str, Image]:
    """Load the most recent images that the messages refer to, as many as fit in a request."""
    messages = list(messages)
    if not any(MARK_START in it.content for it in messages if isinstance(it, ToolMessage)):
        return {}
    rounds = [marked(results)[::-1] for _, results in groupby(messages, type)]
    if not any(rounds):
        return {}
    whose = user or "", session
    rows = await scope.rows(
        f"SELECT images.id, length(data) AS size {_IN_SESSION}", list(chain(*rounds)), *whose
    )
    sizes = {row["id"]: row["size"] for row in rows}
    ids = latest(rounds, sizes, count=MAX_SHOWN, size=MAX_SHOWN_BYTES)
    rows = await scope.rows(
        f"SELECT DISTINCT ON (images.id) images.id, media_type, data {_IN_SESSION}", ids, *whose
    )
    return {
        row["id"]: Image(row["id"], row["media_type"], base64.b64encode(row["data"]).decode())
        for row in sorted(rows, key=lambda row: ids.index(row["id"]))
    }
