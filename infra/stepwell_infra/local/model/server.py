"""Streams chat completions through OpenAI's API, to this machine only."""

import json
import select
import time
import traceback
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import ValidationError

from stepwell.errors import NotFound, RequestError
from stepwell.text import Json
from stepwell_infra.local.model.engine import Engine
from stepwell_infra.local.model.reply import Reply
from stepwell_infra.local.model.request import Request


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, engine: Engine) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.engine = engine
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True
    _streaming = False

    def do_POST(self) -> None:
        with suppress(ConnectionError):  # The client left, and the model has stopped.
            try:
                self._stream(self._read())
            except ConnectionError:
                raise
            except RequestError as error:
                status = 404 if isinstance(error, NotFound) else 400
                self._fail(status, "invalid_request_error", error.code, error.message)
            except Exception as error:
                traceback.print_exc()
                self._fail(500, "server_error", "internal_error", str(error))

    def _read(self) -> Request:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/chat/completions":
            raise NotFound("Only /v1/chat/completions is served here.")
        try:
            return Request.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors()[-1]
            field = ".".join(map(str, fault["loc"])) or "body"
            raise RequestError(f"{field}: {fault['msg']}") from error

    def _stream(self, request: Request) -> None:
        reply = Reply(self.server.engine, request, self._connected)
        chunk = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": request.model,
        }
        for delta in reply.deltas():
            self._send(json.dumps(chunk | self._choice(delta, None)))
        self._send(json.dumps(chunk | self._choice({}, reply.finish_reason)))
        self._send(json.dumps(chunk | {"choices": [], "usage": _usage(reply)}))
        self._send("[DONE]")

    def _choice(self, delta: Json, finish_reason: str | None) -> Json:
        role = {} if self._streaming else {"role": "assistant"}
        return {"choices": [{"index": 0, "delta": role | delta, "finish_reason": finish_reason}]}

    def _connected(self) -> bool:
        """Tell whether the client is still there. A readable socket can only mean it has left."""
        return not select.select([self.connection], [], [], 0)[0]

    def _send(self, data: str) -> None:
        # The headers wait for the first data, so that a refusal can be a 400.
        if not self._streaming:
            self._begin(200, "text/event-stream")
            self._streaming = True
        self.wfile.write(f"data: {data}\n\n".encode())

    def _fail(self, status: int, kind: str, code: str, message: str) -> None:
        body = json.dumps({"error": {"message": message, "type": kind, "code": code}})
        if self._streaming:
            self._send(body)
        else:
            self._begin(status, "application/json")
            self.wfile.write(body.encode())

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
    }
