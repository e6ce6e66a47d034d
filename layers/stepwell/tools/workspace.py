"""A session's workspace: files in Postgres that tools and the API read and write.

Every change holds the workspace's lock, so concurrent updates are not lost.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Self

from pydantic import BaseModel, Field

from stepwell.errors import Conflict, NotFound, RequestError, nearest
from stepwell.store.database import Scope
from stepwell.tools.context import ToolContext

MAX_FILE_BYTES = 2_000_000
MAX_TOTAL_BYTES = 50_000_000
MAX_FILES = 1000
MAX_PATH_BYTES = 255

_OWN = "user_id = %s AND session = %s"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Full(RequestError):
    code = "too_large"
    status = 413


class FileView(BaseModel):
    path: str
    size: int = Field(description="In bytes.")
    sha256: str
    updated_at: datetime


def normalise(path: str) -> str:
    """Return a path's canonical form, so that `/a//b`, `./a/b` and `a\\b` are all `a/b`."""
    plain = normpath(unicodedata.normalize("NFC", path).replace("\\", "/").lstrip("/"))
    if _CONTROL.search(plain):
        problem = "has a control character"
    elif plain.partition("/")[0] == "..":
        problem = "leads out of the workspace"
    elif plain == "." or path.endswith(("/", "\\")):
        problem = "names a folder, not a file"
    elif len(plain.encode()) > MAX_PATH_BYTES:
        problem = f"is longer than {MAX_PATH_BYTES} bytes"
    else:
        return plain
    raise RequestError(f"The path {path[:MAX_PATH_BYTES]!r} {problem}.", code="invalid_path")


@dataclass(frozen=True)
class Workspace:
    """The files of one user's session. Pass its methods paths that `normalise` has returned."""

    scope: Scope
    user: str
    session: str

    @classmethod
    def of(cls, scope: Scope, caller: ToolContext) -> Self:
        return cls(scope, caller.user or "", caller.session)

    async def lock(self) -> Self:
        """Lock the workspace until the transaction ends.

        Do so before reading a file to change it.
        """
        assert self.scope.within, "a lock needs a transaction"
        name = repr(("workspace", self.scope.name, self.user, self.session))
        await self.scope.rows("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", name)
        return self

    async def files(self) -> dict[str, FileView]:
        rows = await self.scope.rows(
            f"""SELECT path, length(content) AS size, sha256, updated_at FROM files
                WHERE {_OWN} ORDER BY path""",
            self.user,
            self.session,
        )
        return {row["path"]: FileView(**row) for row in rows}

    async def find(self, path: str) -> bytes | None:
        sql = f"SELECT content FROM files WHERE {_OWN} AND path = %s"
        content: bytes | None = await self.scope.value(sql, self.user, self.session, path)
        return content

    async def read(self, path: str) -> bytes:
        if (content := await self.find(path)) is None:
            raise missing(path, await self.files())
        return content

    async def save(self, changes: Mapping[str, bytes | None]) -> None:
        """Write the changed files within the size limits. A value of None deletes its file."""
        await self.lock()
        sizes = {path: file.size for path, file in (await self.files()).items()}
        sizes = {path: size for path, size in sizes.items() if path not in changes}
        sizes |= {path: len(new) for path, new in changes.items() if new is not None}
        _check_room(sizes)
        _check_folders(sizes)
        for path, content in changes.items():
            await (self._delete(path) if content is None else self._put(path, content))

    async def _put(self, path: str, content: bytes) -> None:
        await self.scope.rows(
            """INSERT INTO files (user_id, session, path, content) VALUES (%s, %s, %s, %s)
               ON CONFLICT (tenant, user_id, session, path)
               DO UPDATE SET content = excluded.content, updated_at = clock_timestamp()""",
            self.user,
            self.session,
            path,
            content,
        )

    async def _delete(self, path: str) -> None:
        sql = f"DELETE FROM files WHERE {_OWN} AND path = %s"
        await self.scope.rows(sql, self.user, self.session, path)


def missing(path: str, files: Mapping[str, FileView]) -> NotFound:
    return NotFound(f"There is no file {path!r}. {nearest(path, files)}", code="file_not_found")


def check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Full(f"{path!r} would be over {MAX_FILE_BYTES:,} bytes, the most for one file.")


def _check_room(sizes: Mapping[str, int]) -> None:
    for path, size in sizes.items():
        check_size(path, size)
    if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_TOTAL_BYTES:
        raise Full(
            f"A workspace holds {MAX_FILES:,} files and {MAX_TOTAL_BYTES:,} bytes at most. "
            "Delete some files first."
        )


def _check_folders(sizes: Mapping[str, int]) -> None:
    folders = {str(folder) for path in sizes for folder in PurePosixPath(path).parents}
    if both := folders & sizes.keys():
        raise Conflict(f"{min(both)!r} can't be both a file and a folder.", code="path_taken")
