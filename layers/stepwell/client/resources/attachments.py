"""Attaches files to runs, and downloads a run's files.

Small attachments go inside the request, and large ones are uploaded first.
"""

import asyncio
import base64
import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path

import httpx

from stepwell.client import presigned, saving
from stepwell.client.modes import Awaited, Mode, Resource, one
from stepwell.client.results import Result
from stepwell.client.wire import given
from stepwell.errors import RequestError, StepwellError
from stepwell.files import File as File
from stepwell.text import Json

INLINE_BYTES = 3_000_000  # Base64 adds a third, and a request holds 4.5 MB.
MAX_BYTES = 50_000_000  # The API's limit on the total size of one run's attachments.


FilePath = str | os.PathLike[str]
Attachable = FilePath | File | Json  # A dict is sent as it is.


class Upload(Result):
    id: str
    url: str


class RunFile(Result):
    """A file that one of a run's tools made."""

    id: str
    name: str
    media_type: str
    size: int


class Attachments(Resource[Mode]):
    @one
    async def download(self, run_id: str, id: str) -> bytes:
        """Return the content of one of a run's `files` or `attachments`."""
        return await self._wire.download("GET /v1/runs/{}/attachments/{}", run_id, id)

    @one
    async def save(self, run_id: str, file: RunFile, folder: FilePath) -> Path:
        """Download one of a run's `files` into `folder`, and return its path.

        No file is replaced, and a name that is unsafe on any system is changed.
        """
        data = await Attachments(self._wire, Awaited).download(run_id, file.id)
        if len(data) != file.size:
            problem = f"The download of {file.name} has {len(data):,} bytes, not {file.size:,}."
            raise StepwellError(problem, code="unexpected_reply")
        return await asyncio.to_thread(saving.save, Path(folder), name=file.name, data=data)

    @one
    async def upload(self, data: bytes, *, user: str | None = None) -> str:
        """Upload a file, and return the id to pass as an attachment's or document's `upload`.

        For an attachment, `user` must be the user of the run.
        """
        body = given(size=len(data), user=user)
        upload = await self._wire.call(Upload, "POST /v1/uploads", json=body, repeatable=True)
        await presigned.put(httpx.URL(upload.url), data)
        return upload.id

    @one
    async def prepare(
        self, files: Attachable | Sequence[Attachable], *, user: str | None = None
    ) -> list[Json]:
        """Convert files to the `attachments` field of a request. Starting a run calls this."""
        files = [files] if isinstance(files, str | os.PathLike | File | dict) else files
        prepared, room = [], INLINE_BYTES
        for file in await asyncio.to_thread(read_files, files):
            if not isinstance(file, File):
                prepared.append(file)
            elif len(file.data) <= room:
                room -= len(file.data)
                prepared.append(_described(file, data=base64.b64encode(file.data).decode()))
            else:
                id = await Attachments(self._wire, Awaited).upload(file.data, user=user)
                prepared.append(_described(file, upload=id))
        return prepared


def read_files(files: Sequence[Attachable]) -> list[File | Json]:
    """Load the files that are given as paths.

    Reading stops at the size limit of a run, so a device or a huge file fails quickly.
    """
    read: list[File | Json] = []
    left = MAX_BYTES
    for named in files:
        file = named if isinstance(named, File | dict) else _read(Path(named), left + 1)
        if isinstance(file, File) and (left := left - len(file.data)) < 0:
            name = file.name if named is file else named
            raise RequestError(f"{name} brings the attachments to over {MAX_BYTES:,} bytes.")
        read.append(file)
    return read


def _read(path: Path, most: int) -> File:
    try:
        with path.expanduser().open("rb") as file:
            return File(path.name, file.read(most))
    except OSError as error:
        raise RequestError(f"{path} can't be attached: {error.strerror}.") from None


def _described(file: File, **source: str) -> Json:
    media_type = file.media_type or mimetypes.guess_type(file.name)[0]
    return {"name": file.name, "media_type": media_type, **source}
