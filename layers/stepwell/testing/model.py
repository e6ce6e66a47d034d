"""The scripted model: an HTTP server on loopback that refuses what real providers refuse.

It supports OpenAI's Chat Completions and Responses, Bedrock's Converse and Anthropic's Messages.
The code for each of those formats is in `wires/`.
"""

import json
import selectors
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from stepwell.testing.turns import Call, Fail, Say, Turn
from stepwell.testing.wire import ModelRequest
from stepwell.testing.wires import Wire
from stepwell.testing.wires.chat import ChatCompletions
from stepwell.testing.wires.converse import Converse
from stepwell.testing.wires.messages import Messages
from stepwell.testing.wires.responses import Responses
from stepwell.text import Json

__all__ = ["Call", "Fail", "ModelRequest", "Say", "ScriptedModel", "Turn"]

_POLL_SECONDS = 0.01
_WIRES = (ChatCompletions, Responses, Converse, Messages)


class ScriptedModel:
    """A model for tests, which replies as it is told to.

    Each request takes the next turn that was given to `script`. When no turn is left, the model
    calls `respond`, and if that is not set, it refuses the request. The server runs inside a `with`
    block. `harness()` starts and verifies a scripted model for you.

    Attributes:
        url: The server's address, to use as a model's `base_url`.
        requests: Every request received so far, as a `ModelRequest`.
        respond: An optional function that takes a `ModelRequest` and returns a turn.

    Example:
        with ScriptedModel() as model:
            model.script(Say(calls=[Call("add", {"a": 1, "b": 2})]), "It is 3.")
            ...  # Run an agent whose model has `model.url` as its `base_url`.
            model.verify()
    """

    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self.respond: Callable[[ModelRequest], Turn] | None = None
        self._turns: deque[Turn] = deque()
        self._problems: list[str] = []
        self._server = _Server(self._answer)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    @property
    def connections(self) -> int:
        """The number of connections that clients have opened so far."""
        return len(self._server.sockets)

    def script(self, *turns: Turn) -> None:
        """Queue replies in order. Each is a `Say`, a `Fail`, or a string to say."""
        self._turns.extend(turns)

    def verify(self) -> None:
        """Raise AssertionError if a request was refused or unexpected, or a turn is unused."""
        if problems := self._problems + [f"unused turn: {turn!r}" for turn in self._turns]:
            raise AssertionError("The scripted model found:\n- " + "\n- ".join(problems))

    def _answer(self, wire: Wire) -> Say | Fail:
        request, refusal = wire.request, wire.refusal()
        self.requests.append(request)
        if refusal:
            self._problems.append(refusal.message)
            return refusal
        with suppress(IndexError):
            return _as_turn(self._turns.popleft())
        if self.respond is None:
            return self._refuse(f"no turn is left for the prompt {request.prompt[:200]!r}")
        try:
            return _as_turn(self.respond(request))
        except Exception as error:
            return self._refuse(f"respond raised {error!r}")

    def _refuse(self, why: str) -> Fail:
        self._problems.append(why)
        return Fail(400, message=why)


def _as_turn(turn: Turn) -> Say | Fail:
    if not isinstance(turn, Turn):
        raise TypeError(f"A turn is a str, Say or Fail, not {turn!r}.")
    return Say(turn) if isinstance(turn, str) else turn


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, answer: Callable[[Wire], Say | Fail]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.sockets: list[socket.socket] = []

    def process_request(self, request: Any, client_address: Any) -> None:
        self.sockets.append(request)
        super().process_request(request, client_address)

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        data = self._read()
        path = self.path.partition("?")[0]
        speaker = next((it for it in _WIRES if it.route.fullmatch(path)), None)
        if speaker is None:
            self._send_json(404, {"error": {"message": f"no route {self.path}"}}, {})
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        wire = speaker(path=path, headers=headers, data=data)
        turn = self.server.answer(wire)
        try:
            self._fail(turn, wire) if isinstance(turn, Fail) else self._say(turn, wire)
        except OSError:
            wire.request.abandoned = self.close_connection = True

    def _read(self) -> bytes:
        length = int(self.headers.get("content-length", 0))
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionResetError
        return data

    def _fail(self, turn: Fail, wire: Wire) -> None:
        headers = wire.error_headers(turn)
        if turn.retry_after is not None:
            headers["retry-after"] = str(turn.retry_after)
        self._send_json(turn.status, wire.error(turn), headers)

    def _say(self, turn: Say, wire: Wire) -> None:
        self._sleep(turn.delay)
        turn = wire.addressed(turn)
        if wire.streams:
            self._stream(turn, wire)
        elif turn.error:
            self._fail(turn.error, wire)
        else:
            self._send_json(200, wire.whole(turn), {})

    def _stream(self, turn: Say, wire: Wire) -> None:
        stream = wire.stream(turn)
        self._start(200, {"content-type": wire.stream_type, "transfer-encoding": "chunked"})
        self._send_chunk(stream.opening)
        for piece in stream.pieces[: turn.cut] or [b""]:
            self._send_chunk(piece)
            while turn.hold and not turn.hold.is_set():
                self._sleep(_POLL_SECONDS)
            self._sleep(turn.gap)
        if turn.cut is None:
            self._send_chunk(stream.closing, then=b"0\r\n\r\n")
        else:
            self.close_connection = True

    def _sleep(self, seconds: float) -> None:
        """Sleep, but raise ConnectionResetError as soon as the client disconnects.

        A waiting client sends nothing, so a readable socket means that it has gone.
        """
        if not seconds:
            return
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            if selector.select(seconds):
                raise ConnectionResetError

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, status: int, payload: Json, headers: dict[str, str]) -> None:
        data = json.dumps(payload).encode()
        length = str(len(data))
        self._start(
            status, {"content-type": "application/json", "content-length": length} | headers
        )
        self.wfile.write(data)

    def _send_chunk(self, data: bytes, then: bytes = b"") -> None:
        if data:  # An empty chunk would end the response.
            self.wfile.write(b"%x\r\n%s\r\n%s" % (len(data), data, then))
