"""Serves the API on a local port, in the caller's event loop, without handling signals."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stepwell.errors import StepwellError
from stepwell.service.sockets.dispatcher import Dispatcher
from stepwell_functions.api import create_app
from stepwell_functions.api.problems import MEDIA_TYPE, Malformed, problem_of
from stepwell_infra.local.host import LocalHost
from stepwell_infra.local.invocations import invocations
from stepwell_infra.local.sockets import MESSAGE_BYTES
from stepwell_infra.local.uploads import uploads

MAX_HEAD_BYTES = 256 * 1024


def local_app(host: LocalHost, owner_keys: Iterable[str] = ()) -> FastAPI:
    """Build the API, with the routes that stand in for AWS's services."""
    app = create_app(host.runtime, owner_keys)
    app.include_router(invocations(host))
    app.include_router(uploads(host.files))
    dispatcher = Dispatcher(host.runtime, app.state.services.keyring, app.state.services.relay)
    app.router.add_websocket_route("/v1/socket", partial(host.sockets.serve, dispatcher=dispatcher))
    return app


@asynccontextmanager
async def serve(
    host: LocalHost, *, port: int = 0, address: str = "127.0.0.1", owner_keys: Iterable[str] = ()
) -> AsyncIterator[str]:
    """Serve the API and yield its URL. Port 0 picks any free port."""
    app = local_app(host, owner_keys)
    server = _Server(_config(app))
    with _listen(address, port) as listener:
        name = f"[{address}]" if ":" in address else address
        serving = asyncio.create_task(server.serve([listener]))
        port = listener.getsockname()[1]
        host.url = f"http://{'localhost' if address in ('0.0.0.0', '::') else name}:{port}"
        try:
            yield f"http://{name}:{port}"
        finally:
            host.url = None
            app.state.services.closing.set()
            await server.stop(serving)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def stop(self, serving: asyncio.Task[None]) -> None:
        # Told to exit before it has started, uvicorn may skip its own shutdown.
        while not self.started and not serving.done():
            await asyncio.sleep(0.01)
        self.should_exit = True
        await asyncio.wait([serving], timeout=1)
        for connection in list(self.server_state.connections):
            connection.transport.abort()  # The client has stopped reading or sending.
        await serving


class _Protocol(HttpToolsProtocol):
    """Limits the size of headers, and answers invalid HTTP with a problem document.

    uvicorn has no setting for either with httptools. Its protocol class is not a public interface,
    so pyproject.toml bounds uvicorn's version.
    """

    # This counts headers' bytes as they arrive, since httptools buffers them without limit.
    _head_bytes: int | None = None

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(f"The headers are over {MAX_HEAD_BYTES // 1024} KB.")

    def send_400_response(self, msg: str) -> None:
        """Refuse a request that cannot be parsed, such as one with a NUL in a header."""
        self._refuse("This is not valid HTTP. Percent-encode the URL, and check the headers.")

    def _refuse(self, why: str) -> None:
        body = problem_of(Malformed(why)).model_dump_json()
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 400 Bad Request\r\n{head}\r\n\r\n{body}".encode())
        self.transport.close()


def _config(app: FastAPI) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=_Protocol,
        ws="websockets-sansio",
        ws_max_size=MESSAGE_BYTES,
        ws_per_message_deflate=False,  # API Gateway does not compress either.
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # This outlasts clients' own timeouts, so that none reuses a closing connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )


def _listen(address: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise StepwellError(f"A port is from 0 to 65535, not {port}.", code="cannot_listen")
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"Port {port} is taken. Stop what is using it, or choose another with --port."
            raise StepwellError(problem, code="port_taken") from None
        problem = f"Cannot listen on {address}, port {port}: {error.strerror}."
        raise StepwellError(problem, code="cannot_listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener
