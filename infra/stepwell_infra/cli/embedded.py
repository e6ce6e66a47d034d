"""A project that a script or a notebook hosts, as a command would, until its client is closed.

It runs on the client's background loop, so its runs go on while the caller is busy or idle.
"""

import asyncio
import concurrent.futures.thread
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import httpx

from stepwell.client import AsyncClient, background
from stepwell.client.connecting import ProjectHost
from stepwell.errors import ProjectError
from stepwell_infra.cli.bulk.ingesting import wait_for_documents
from stepwell_infra.cli.hosts.connection import ToProjectHost
from stepwell_infra.cli.hosts.hosting import Address, hosting
from stepwell_infra.cli.project import find_project, load_env

_hosting: set["_Hosting"] = set()


def open_project(folder: str | os.PathLike[str] | None) -> Path:
    """The nearest project at or above the folder, with its .env loaded."""
    start = Path(folder or "").expanduser().resolve()
    if not start.is_dir() or not (root := find_project(start)):
        raise ProjectError(
            f"There is no project at {start}. Make one with `stepwell init`, "
            "or set STEPWELL_URL and STEPWELL_API_KEY for a deployment."
        )
    load_env(root)
    return root


class EmbeddedHost(ToProjectHost):
    def __init__(self, root: Path, key: str | None) -> None:
        super().__init__(root, self._start, key)
        self._hosting: _Hosting | None = None

    async def _start(self) -> Address:
        """Calls that come together share one start, which outlives a call that is cancelled."""
        if not self._hosting or self._hosting.ended.done():
            self._hosting = _Hosting(self._root)
        return await asyncio.shield(asyncio.wrap_future(self._hosting.ready))

    async def aclose(self) -> None:
        await super().aclose()
        if self._hosting:
            await asyncio.shield(asyncio.wrap_future(self._hosting.stop()))


# The client finds this through the `stepwell.hosts` entry point in pyproject.toml.
LOCAL_HOST = ProjectHost(open_project=open_project, transport=EmbeddedHost)


class _Hosting:
    """One task enters the host and leaves it, as its task groups demand."""

    def __init__(self, root: Path) -> None:
        self.ready: Future[Address] = Future()
        self.process = os.getpid()
        self._stopping: Future[None] = Future()
        _hosting.add(self)
        self.ended = background.submit(self._hold(root))

    def stop(self) -> Future[None]:
        with suppress(concurrent.futures.InvalidStateError):
            self._stopping.set_result(None)
        return self.ended

    async def _hold(self, root: Path) -> None:
        serving = asyncio.create_task(self._serve(root))
        stopping = asyncio.wrap_future(self._stopping)
        await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
        try:
            await serving
        except asyncio.CancelledError:
            self.ready.cancel()
        except Exception as error:
            if self.ready.done():
                raise
            self.ready.set_exception(error)
        finally:
            _hosting.discard(self)

    async def _serve(self, root: Path) -> None:
        async with hosting(root) as (_, address):
            direct = httpx.AsyncHTTPTransport()  # Past any proxy.
            async with AsyncClient(address.url, address.key, transport=direct) as client:
                await wait_for_documents(client)
            self.ready.set_result(address)
            await asyncio.Event().wait()


def _stop_all() -> None:
    for ended in [it.stop() for it in list(_hosting) if it.process == os.getpid()]:
        ended.result()


# `atexit` is too late: by then no thread can be started, and stopping a host takes some.
threading._register_atexit(_stop_all)  # type: ignore[attr-defined]
