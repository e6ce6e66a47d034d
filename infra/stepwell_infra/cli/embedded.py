"""Hosts a project inside a script or notebook until its client is closed.

The host runs on the client's background loop, so runs continue whatever the caller is doing.
"""

import asyncio
import concurrent.futures.thread
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from stepwell.agent import Agent
from stepwell.client import AsyncClient, background
from stepwell.client.connecting import ProjectHost
from stepwell.errors import ProjectError
from stepwell_infra.cli.bulk.ingesting import wait_for_documents
from stepwell_infra.cli.hosts.connection import ProjectTransport
from stepwell_infra.cli.hosts.hosting import Address, Hosted, hosting
from stepwell_infra.cli.project import find_project, load_env

if TYPE_CHECKING:
    from stepwell_infra.local.script_agents import ScriptAgents

_hosting: set["_Hosting"] = set()


def open_project(folder: str | os.PathLike[str] | None) -> Path:
    """Find the nearest project at or above the folder, load its .env, and return its root."""
    start = Path(folder or "").expanduser().resolve()
    if not start.is_dir() or not (root := find_project(start)):
        raise ProjectError(
            f"There is no project at {start}. Make one with `stepwell init`, "
            "or set STEPWELL_URL and STEPWELL_API_KEY for a deployment."
        )
    load_env(root)
    return root


class EmbeddedHost(ProjectTransport):
    def __init__(self, root: Path, key: str | None, agents: Sequence[Agent[Any]]) -> None:
        super().__init__(root, self._start, key)
        self._script_agents = _packed(agents)
        self._hosting: _Hosting | None = None

    async def _start(self) -> Address:
        """Start the host. Concurrent calls share one start, which survives a cancelled call."""
        if not self._hosting or self._hosting.ended.done():
            self._hosting = _Hosting(self._root, self._script_agents)
        try:
            return await asyncio.shield(asyncio.wrap_future(self._hosting.ready))
        except Hosted as hosted:
            if not self._script_agents:
                raise
            raise ProjectError(
                f"{hosted.message} A client can add `agents` only to a project that it starts. "
                "Stop the other one, or name the agents in files, with `code`."
            ) from None

    async def aclose(self) -> None:
        await super().aclose()
        if self._hosting:
            await asyncio.shield(asyncio.wrap_future(self._hosting.stop()))


def _packed(agents: Sequence[Agent[Any]]) -> "ScriptAgents | None":
    if not agents:
        return None
    from stepwell_infra.local.script_agents import ScriptAgents

    return ScriptAgents.of(agents)


# The client finds this through the `stepwell.hosts` entry point in pyproject.toml.
LOCAL_HOST = ProjectHost(open_project=open_project, transport=EmbeddedHost)


class _Hosting:
    """Runs the host in one task, because task groups must be left by the task that entered them."""

    def __init__(self, root: Path, script_agents: "ScriptAgents | None") -> None:
        self._script_agents = script_agents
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
        async with hosting(root, script_agents=self._script_agents) as (_, address):
            # An explicit transport bypasses any proxy set in the environment.
            direct = httpx.AsyncHTTPTransport()
            async with AsyncClient(address.url, address.key, transport=direct) as client:
                await wait_for_documents(client)
            self.ready.set_result(address)
            await asyncio.Event().wait()


def _stop_all() -> None:
    for ended in [it.stop() for it in list(_hosting) if it.process == os.getpid()]:
        ended.result()


# Stopping a host needs new threads, and by the time `atexit` runs none can be started. This private
# hook runs earlier.
threading._register_atexit(_stop_all)  # type: ignore[attr-defined]
