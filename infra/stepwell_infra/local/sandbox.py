"""Stands in for the `sandbox` function with a process for each request.

The process has Lambda's limits and no secrets. Monty limits the model's code, but the handler holds
that code's files and value, so the handler stays out of the host's process too.
"""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

from stepwell.errors import Unavailable
from stepwell.host import SANDBOX_SECONDS, SandboxStopped
from stepwell.text import Json
from stepwell_functions.runtime import logger

AT_ONCE = 4
# The process needs these variables to find Python and Monty.
_TO_START = ("PYTHONPATH", "LD_LIBRARY_PATH", "MONTY_BIN")


class Sandbox:
    def __init__(self, seconds: float = SANDBOX_SECONDS) -> None:
        self._seconds = seconds
        self._places = asyncio.Semaphore(AT_ONCE)

    async def invoke(self, request: Json) -> Json:
        async with self._places:
            process = await _start()
            try:
                async with asyncio.timeout(self._seconds):
                    printed, log = await process.communicate(json.dumps(request).encode())
            except TimeoutError:
                raise SandboxStopped from None
            finally:
                await _stop(process)
        if process.returncode:
            logger.warning("The sandbox died", log=log[-2000:].decode(errors="replace"))
            raise SandboxStopped
        reply: Json = json.loads(printed)
        return reply


async def _start() -> Process:
    try:
        return await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            "-m",
            "stepwell_infra.local.sandbox_main",
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env={name: os.environ[name] for name in _TO_START if name in os.environ},
            start_new_session=True,
        )
    except OSError as error:
        raise Unavailable(f"The sandbox could not be started: {error}") from error


async def _stop(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Killing the group ends Monty's process too.
        await process.wait()
