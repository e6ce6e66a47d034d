"""The host's handle on one toolbox worker. A worker is never reused after a request goes wrong."""

import asyncio
import atexit
import json
import os
from contextlib import ExitStack
from io import FileIO
from pathlib import Path

from stepwell.host import Report, ToolboxLost
from stepwell.project.code import Sources
from stepwell.text import Json
from stepwell_infra.local.toolbox_forks import Ends, ForkServer

_WITHHELD = ("STEPWELL_DATABASE_URL", "STEPWELL_API_KEY")
_LONGEST_REPLY = 256 * 2**20
START_SECONDS = 25

_FOR_TOOLS = ForkServer()
_FOR_SERVERS = ForkServer("stepwell.tools.mcp.client")
atexit.register(_FOR_TOOLS.close)
atexit.register(_FOR_SERVERS.close)


class Worker:
    def __init__(self) -> None:
        self.failure: str | None = None  # This says why the worker did not start.
        self._requests: asyncio.WriteTransport | None = None
        self._replies: asyncio.StreamReader | None = None
        self._status: asyncio.Task[bytes] | None = None
        self._open = ExitStack()
        self._prepared: list[Json] = []

    @property
    def exited(self) -> bool:
        return self._replies is not None and self._replies.at_eof()

    async def start(self, root: Path, log: Path, *, sources: Sources, load_tools: bool) -> None:
        env = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        setup = json.dumps(
            {"root": str(root), "env": env, "sources": sources, "load_tools": load_tools}
        )
        try:
            await self._fork(_FOR_TOOLS if load_tools else _FOR_SERVERS, env, log)
            await self.ask(setup.encode() + b"\n", START_SECONDS)
        except (OSError, ToolboxLost) as error:
            self.failure = f"The toolbox could not load. {error} See {log}."

    async def prepare(self, request: Json) -> Json | None:
        """Send a `prepare` request unless it has succeeded before, and return any failure."""
        if request in self._prepared:
            return None
        reply = await self.ask(json.dumps(request).encode() + b"\n", START_SECONDS)
        if not reply:
            self._prepared.append(request)
        return reply or None

    async def ask(self, line: bytes, timeout: float, report: Report | None = None) -> Json:
        assert self._requests
        self._requests.write(line)
        return await self._receive(timeout, report)

    def kill(self) -> None:
        """Close the request pipe, which makes the supervisor kill the worker and its children."""
        if self._requests and not self._requests.is_closing():
            self._requests.abort()

    async def stop(self) -> None:
        self.kill()
        if self._status:
            await asyncio.wait([self._status], timeout=2)
        self._open.close()

    async def _fork(self, server: ForkServer, env: dict[str, str], log: Path) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as theirs:
            their_requests, requests = _pipe(theirs, self._open)
            replies, their_replies = _pipe(self._open, theirs)
            status, their_status = _pipe(self._open, theirs)
            loop = asyncio.get_running_loop()
            self._requests, _ = await loop.connect_write_pipe(asyncio.Protocol, requests)
            self._replies = await self._reader(replies)
            self._status = asyncio.create_task((await self._reader(status)).read())
            output = theirs.enter_context(log.open("ab"))
            files = their_requests, their_replies, their_status, output
            server.fork(Ends(*(file.fileno() for file in files)), env)

    async def _reader(self, pipe: FileIO) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(_LONGEST_REPLY)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), pipe
        )
        self._open.callback(transport.close)
        return reader

    async def _receive(self, timeout: float, report: Report | None = None) -> Json:
        assert self._replies
        try:
            async with asyncio.timeout(timeout):
                while True:
                    reply: Json = json.loads(await self._replies.readuntil())
                    if "progress" not in reply:
                        return reply
                    if report:
                        await report(reply["progress"])
        except TimeoutError:
            raise ToolboxLost(f"It gave no answer in {timeout:g} seconds.") from None
        except asyncio.LimitOverrunError:
            raise ToolboxLost(f"Its answer was over {_LONGEST_REPLY // 2**20} MB.") from None
        except (asyncio.IncompleteReadError, ConnectionError):
            await self.stop()
            raise ToolboxLost(f"Its process {self._ending()}.") from None

    def _ending(self) -> str:
        if not (self._status and self._status.done() and self._status.result()):
            return "was lost"
        status = int(self._status.result())
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[FileIO, FileIO]:
    """Open a pipe, and register each end with the stack that is to close it."""
    read, write = os.pipe()
    return reader.enter_context(FileIO(read, "r")), writer.enter_context(FileIO(write, "w"))
