"""Keeps the shared documents in sync with the project's knowledge folders and S3 prefixes."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from stepwell.errors import RequestError, Unavailable, nearest
from stepwell.host import FileStore, Host
from stepwell.memory.knowledge import documents
from stepwell.memory.knowledge.documents import MAX_BYTES, Version
from stepwell.project.load import Project
from stepwell.project.sections.knowledge import (
    FOLDER,
    KnowledgeSource,
    base_folders,
    documents_in,
    is_litter,
    stray_files,
)
from stepwell.store.database import SHARED, Scope

_PENDING = "SELECT true FROM documents WHERE tenant = '*' AND status = 'pending' LIMIT 1"


async def sync_project(host: Host, shared: Scope, project: Project) -> list[str]:
    """Submit changed documents, delete removed ones, and return warnings.

    A base whose S3 prefix cannot be listed keeps the documents that it had.
    """
    prefixes = project.config.knowledge
    folders = base_folders(project.root, prefixes)
    warnings = list(_oversights(project, [*folders, *prefixes]))
    for base, folder in folders.items():
        warnings += await _sync_folder(host, shared, base, folder)
    for base, source in prefixes.items():
        try:
            warnings += await sync_prefix(host, shared, base, source)
        except Unavailable as error:
            warnings.append(f"stepwell.yaml: knowledge.{base}: {source.s3}: {error.message}")
    for held in await documents.bases(shared):
        if held.name not in (*folders, *prefixes):
            await documents.delete(host, shared, held.name)
    if await is_pending(shared):
        await documents.wake(host, SHARED)
    return warnings


async def is_pending(shared: Scope) -> bool:
    return bool(await shared.value(_PENDING))


async def complaints(shared: Scope) -> list[str]:
    """Return an error message for each shared document that could not be read."""
    sql = """SELECT base, error FROM documents
             WHERE tenant = '*' AND status NOT IN ('pending', 'ready') ORDER BY base, name"""
    return [f"{FOLDER}/{row['base']}: {row['error']}" for row in await shared.rows(sql)]


async def sync_prefix(
    host: FileStore, shared: Scope, base: str, source: KnowledgeSource
) -> list[str]:
    mirror, after = await _Mirror.of(host, shared, base), ""
    while objects := await host.list_s3(source.bucket, source.prefix, after):
        for found in objects:
            path, url = found["key"][len(source.prefix) :], f"s3://{source.bucket}/{found['key']}"
            if found["key"].endswith("/") or is_litter(path):
                continue
            version = Version("s3", found["etag"], url, found["size"])
            if name := mirror.if_changed(path, version.stamp):
                await documents.submit(host, shared, base, name, version)
        after = objects[-1]["key"]
    return await mirror.finish()


async def _sync_folder(host: FileStore, shared: Scope, base: str, folder: Path) -> list[str]:
    mirror = await _Mirror.of(host, shared, base)
    for path, file in documents_in(folder).items():
        try:
            size = file.stat().st_size
            # An oversized file is refused for its size, so its bytes are not needed.
            data = file.read_bytes() if size <= MAX_BYTES else b""
        except OSError as error:
            mirror.if_changed(path, "")  # The file still exists, so keep its previous version.
            mirror.warn(f"{path} can't be read: {error.strerror}.")
            continue
        stamp = f"{size}:{hashlib.sha256(data).hexdigest()}"
        if name := mirror.if_changed(path, stamp):
            await host.put_file(key := documents.new_file(), data)
            await documents.submit(host, shared, base, name, Version("folder", stamp, key, size))
    return await mirror.finish()


class _Mirror:
    """One pass over a base's source. `finish` deletes the documents that the pass did not see."""

    def __init__(
        self, host: FileStore, shared: Scope, base: str, held: dict[str, str | None]
    ) -> None:
        self._host, self._shared, self._base, self._unseen = host, shared, base, held
        self._warnings: list[str] = []

    @classmethod
    async def of(cls, host: FileStore, shared: Scope, base: str) -> "_Mirror":
        sql = """SELECT name, CASE WHEN status <> 'failed' THEN stamp END AS stamp
                 FROM documents WHERE tenant = '*' AND base = %s"""
        rows = await shared.rows(sql, base)
        return _Mirror(host, shared, base, {row["name"]: row["stamp"] for row in rows})

    def if_changed(self, path: str, stamp: str) -> str | None:
        """Mark a document as seen. Return its name if it is new or changed, and otherwise None."""
        try:
            name = documents.check_name(path)
        except RequestError as error:
            self.warn(error.message)
            return None
        return None if self._unseen.pop(name, None) == documents.with_readers(stamp) else name

    def warn(self, problem: str) -> None:
        self._warnings.append(f"{FOLDER}/{self._base}: {problem}")

    async def finish(self) -> list[str]:
        await documents.delete(self._host, self._shared, self._base, list(self._unseen))
        return self._warnings


def _oversights(project: Project, bases: list[str]) -> Iterator[str]:
    """Yield warnings about files outside any base, and about agents that name a missing base."""
    for name in stray_files(project.root):
        yield f"{FOLDER}/{name} is in no base. Move it to a folder, such as {FOLDER}/handbook/."
    for agent in project.agents.values():
        for base in agent.knowledge:
            if base not in bases:
                yield (
                    f"agents/{agent.name}.yaml: knowledge: there is no {FOLDER}/{base}/, so it "
                    f"finds only what is uploaded. {nearest(base, bases) if bases else ''}"
                ).strip()
