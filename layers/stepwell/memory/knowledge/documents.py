"""Stores the documents of knowledge bases.

A document's `live` version is searchable while its next version, the `draft`, is being read. A base
has no row of its own. It consists of the documents that carry its name: the project's, which every
tenant reads, and the tenant's own.
"""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from stepwell.errors import Conflict, NotFound, RequestError, nearest
from stepwell.host import FileStore, Scheduler
from stepwell.jobs import IngestJob
from stepwell.memory.documents.sections import Status
from stepwell.store.database import SHARED, Row, Scope
from stepwell.store.ids import new_id
from stepwell.store.pages import Page
from stepwell.text import clean

MAX_BYTES = 50 * 2**20  # `upkeep` holds a file whole while it reads it.
MAX_NAME_BYTES = 1024
# Raise this when the readers give other text for the same file. It is part of every stamp and hash
# that is stored, so a document that older readers read counts as changed, and is read again.
READERS_VERSION = 2

Origin = Literal["api", "folder", "s3"]

_COLUMNS = "base, name, origin, status, error, size, passages, updated_at"
_BASES = """
    SELECT base AS name, count(*) AS documents, sum(passages) AS passages,
        count(*) FILTER (WHERE status = 'pending') AS pending,
        count(*) FILTER (WHERE status = 'pending' AND tenant = '*') AS pending_shared,
        count(*) FILTER (WHERE status NOT IN ('pending', 'ready')) AS unread
    FROM documents GROUP BY base ORDER BY base
"""
_ENSURE = """
    INSERT INTO documents (id, base, name) VALUES (%s, %s, %s)
    ON CONFLICT (tenant, base, name) DO UPDATE SET name = excluded.name RETURNING id, draft, file
"""
_BEGIN_DRAFT = """
    UPDATE documents SET status = 'pending', error = NULL, draft = %(draft)s,
        origin = %(origin)s, stamp = %(stamp)s, file = %(file)s, size = %(size)s,
        media_type = %(media_type)s, lease = NULL, attempts = 0, due_at = now(), updated_at = now()
    WHERE id = %(id)s
"""


class DocumentView(BaseModel):
    base: str
    name: str
    origin: Origin
    status: Literal["pending", "ready", "failed"] | Status
    error: str | None
    size: int | None = Field(description="In bytes, once it is known.")
    passages: int = Field(description="Searchable now. Unless it is ready, of an earlier version.")
    updated_at: datetime


class BaseView(BaseModel):
    name: str
    documents: int
    passages: int
    pending: int
    pending_shared: int = Field(description="Those of `pending` that are the project's.")
    unread: int = Field(description="Documents that are neither ready nor pending.")


@dataclass(frozen=True)
class Version:
    origin: Origin
    stamp: str  # A value that changes whenever the content may have changed.
    file: str  # A key in the host's file store, or an s3:// URL.
    size: int | None = None
    media_type: str | None = None


def with_readers(mark: str) -> str:
    """Return a stamp or a hash as it is stored, with the version of the readers."""
    return f"readers-{READERS_VERSION}:{mark}"


def check_name(name: str) -> str:
    """Validate a document's name and return it in NFC, since macOS decomposes accents."""
    if clean(name) != name:
        raise RequestError("A document's name must not contain a NUL or half of a surrogate pair.")
    name = unicodedata.normalize("NFC", name)
    if len(name.encode()) > MAX_NAME_BYTES:
        raise RequestError(f"A document's name may have {MAX_NAME_BYTES:,} bytes at most.")
    if re.search(r"[\x00-\x1f\x7f]", name) or {"", ".", ".."} & {*map(str.strip, name.split("/"))}:
        raise RequestError(f"A document cannot be named {name!r}. Use a path like hr/leave.pdf.")
    return name


def too_large(name: str) -> str:
    return f"{name} is over {MAX_BYTES // 2**20} MB. Split it."


def new_file() -> str:
    return f"uploads/knowledge/{new_id('file')}"


async def submit(host: FileStore, scope: Scope, base: str, name: str, version: Version) -> None:
    """Make this version the document's only draft. Call `wake` afterwards to have it read."""
    async with scope.transaction() as tx:
        [old] = await tx.rows(_ENSURE, new_id("doc"), base, name)
        await drop_version(tx, old["id"], old["draft"])
        fields = vars(version) | {"stamp": with_readers(version.stamp)}
        await tx.rows(_BEGIN_DRAFT, id=old["id"], draft=new_id("ver"), **fields)
    if old["file"] != version.file:
        await discard(host, old["file"])


async def wake(host: Scheduler, tenant: str, delay: float = 0) -> None:
    """Queue the job that reads the tenant's pending documents."""
    await host.enqueue(IngestJob(job="ingest", tenant=tenant), delay)


async def drop_version(tx: Scope, document: str, version: str | None) -> None:
    await tx.rows("DELETE FROM chunks WHERE document = %s AND version = %s", document, version)


async def discard(host: FileStore, file: str | None) -> None:
    if file and not file.startswith("s3://"):
        await host.delete_file(file)


async def is_current(
    scope: Scope, base: str, name: str, stamp: str, media_type: str | None
) -> bool:
    """Return whether this content has been submitted already, and has not failed."""
    sql = """SELECT true FROM documents WHERE tenant = %s AND base = %s AND name = %s AND stamp = %s
             AND media_type IS NOT DISTINCT FROM %s AND status <> 'failed'"""
    return bool(await scope.value(sql, scope.name, base, name, with_readers(stamp), media_type))


async def check_writable(scope: Scope, base: str, name: str) -> None:
    if (row := await _find(scope, base, name)) and row["tenant"] == SHARED:
        where = "its S3 prefix" if row["origin"] == "s3" else f"knowledge/{base}/"
        raise Conflict(f"{name} is the project's. Change it in {where}.", code="document_read_only")


async def get(scope: Scope, base: str, name: str) -> DocumentView:
    if row := await _find(scope, base, name):
        return DocumentView.model_validate(row)
    await check_known(scope, base)
    raise NotFound(f"{base} has no document {name!r}.", code="document_not_found")


async def page_of(
    scope: Scope, base: str, status: str | None, after: str, limit: int
) -> Page[DocumentView]:
    await check_known(scope, base)
    rows = await scope.rows(
        f"""SELECT {_COLUMNS} FROM documents
            WHERE base = %s AND name > %s AND status = coalesce(%s, status)
            ORDER BY name LIMIT %s""",
        base,
        after,
        status,
        limit + 1,
    )
    last = rows[limit - 1]["name"] if len(rows) > limit else None
    return Page([DocumentView.model_validate(row) for row in rows[:limit]], last)


async def bases(scope: Scope) -> list[BaseView]:
    return [BaseView.model_validate(row) for row in await scope.rows(_BASES)]


async def is_known(scope: Scope, base: str) -> bool:
    return bool(await scope.value("SELECT true FROM documents WHERE base = %s LIMIT 1", base))


async def check_known(scope: Scope, base: str) -> None:
    if not await is_known(scope, base):
        hint = nearest(base, [it.name for it in await bases(scope)])
        problem = f"No knowledge base named {base!r} has any documents. {hint}"
        raise NotFound(problem, code="knowledge_base_not_found")


async def delete(host: FileStore, scope: Scope, base: str, names: list[str] | None = None) -> int:
    """Delete the tenant's documents with these names, or all in the base. Return the count."""
    gone = await scope.rows(
        """DELETE FROM documents WHERE tenant = %s AND base = %s
           AND coalesce(name = ANY(%s::text[]), true) RETURNING file""",
        scope.name,
        base,
        names,
    )
    for row in gone:
        await discard(host, row["file"])
    return len(gone)


async def _find(scope: Scope, base: str, name: str) -> Row | None:
    sql = f"""SELECT tenant, {_COLUMNS} FROM documents WHERE base = %s AND name = %s
              ORDER BY tenant = '*' LIMIT 1"""
    return await scope.row(sql, base, name)
