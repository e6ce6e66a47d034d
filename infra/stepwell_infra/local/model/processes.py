"""Starts at most one server process for each local model. None outlives its parent."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE, Process
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stepwell.errors import ModelError


@dataclass
class _Server:
    process: Process
    url: str | None = None


class LocalModels:
    def __init__(self, log: Path, setting: str = "model") -> None:
        """`setting` names the setting that errors point to: `model` or `embedding_model`."""
        self._log, self._setting = log, setting
        self._servers: dict[str, _Server] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def url(self, repo: str) -> str:
        """Wait until the model in a hub repository or a folder is ready, and return its URL."""
        async with self._locks[repo]:
            server = self._servers.get(repo)
            if server is None or server.process.returncode is not None:
                server = self._servers[repo] = _Server(await self._spawn(repo))
            # A caller that is cancelled here leaves the server loading for the next one.
            server.url = server.url or await self._ready(repo, server.process)
            return server.url

    async def close(self) -> None:
        while self._servers:
            _, server = self._servers.popitem()
            await _end(server.process)

    async def _spawn(self, repo: str) -> Process:
        # -P keeps a project's own json.py out of the server; a new session keeps Ctrl-C out.
        command = [sys.executable, "-P", "-m", "stepwell_infra.local.model"]
        command += [self._setting, repo, str(self._log)]
        return await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, start_new_session=True
        )

    async def _ready(self, repo: str, process: Process) -> str:
        assert process.stdout
        report = json.loads(await process.stdout.readline() or "{}")
        if "url" in report:
            return str(report["url"])
        await _end(process)
        cause = report.get("error", "Its process died. Check that it fits in memory.")
        raise ModelError(
            f"The model local/{repo} could not start. {cause} "
            f"Or set another `{self._setting}` in stepwell.yaml. Details are in {self._log}."
        )


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()
