import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stepwell.models import call
from stepwell.models.providers import bedrock
from stepwell.testing.model import ScriptedModel
from stepwell.testing.wire import ModelRequest
from tests.models.fixtures import Caller


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(call, "FIRST_BACKOFF", 0.002)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    asked, resolve = [], socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            asked.append(host)
            raise OSError("tests reach loopback alone")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    bedrock._session.cache_clear()
    yield
    assert not asked


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
        model.verify()


@pytest.fixture
def caller(model):
    return Caller(model.url)


class Replayer(ThreadingHTTPServer):
    """Answers each request with the next of the bodies that it was given, byte for byte."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Replay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests, self.paths = [], [], []

    def play(self, body, status=200, **headers):
        self.answers.append((status, body, headers))


class Replay(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        sent = json.loads(content)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(ModelRequest(sent, headers))
        self.server.paths.append(self.path)
        self.server.content = content
        status, body, headers = self.server.answers.pop(0)
        self.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def provider():
    with Replayer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
