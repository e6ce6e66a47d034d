"""Reads and writes a session's files.

A change that passes `if_match` raises Conflict unless the file still has that `sha256`.
"""

from collections.abc import AsyncGenerator
from datetime import datetime

from stepwell.client.modes import Mode, Resource, many, one
from stepwell.client.results import Result
from stepwell.client.wire import given
from stepwell.text import Json


class WorkspaceFile(Result):
    path: str
    size: int
    sha256: str
    updated_at: datetime


class Workspace(Resource[Mode]):
    @many
    def list(self, session: str, *, user: str | None = None) -> AsyncGenerator[WorkspaceFile, None]:
        return self._wire.pages(WorkspaceFile, "GET /v1/workspace", session=session, user=user)

    @one
    async def read(self, session: str, path: str, *, user: str | None = None) -> bytes:
        return await self._wire.download("GET /v1/workspace/{}", path, session=session, user=user)

    @one
    async def write(
        self,
        session: str,
        path: str,
        data: bytes | str,
        *,
        user: str | None = None,
        if_match: str | None = None,
    ) -> WorkspaceFile:
        options = _options(session, user, if_match) | {"content": data}
        return await self._wire.call(WorkspaceFile, "PUT /v1/workspace/{}", path, **options)

    @one
    async def delete(
        self, session: str, path: str, *, user: str | None = None, if_match: str | None = None
    ) -> WorkspaceFile:
        options = _options(session, user, if_match)
        return await self._wire.call(WorkspaceFile, "DELETE /v1/workspace/{}", path, **options)


def _options(session: str, user: str | None, sha256: str | None) -> Json:
    headers = {} if sha256 is None else {"if-match": f'"{sha256}"'}
    return {"params": given(session=session, user=user), "headers": headers}
