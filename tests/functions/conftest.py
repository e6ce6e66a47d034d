"""A loopback server in AWS's place, which the real botocore talks to."""

import json
import os
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stepwell_functions.aws import secrets, services, toolbox


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: dict

    @property
    def operation(self):
        return self.headers.get("x-amz-target", "").rpartition(".")[2]


@dataclass
class Aws:
    """Keeps secrets. Any other request gets the next of `replies`, or an empty success."""

    url: str = ""
    requests: list = field(default_factory=list)
    replies: deque = field(default_factory=deque)
    secrets: dict = field(default_factory=dict)

    def reply(self, body, status=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.replies.append((status, body, headers))

    def refuse(self, status, code):
        self.reply({"__type": code, "message": "No."}, status, x_amzn_errortype=code)

    def hang_up(self):
        self.replies.append(None)

    def answer(self, request):
        self.requests.append(request)
        if request.operation == "PutSecretValue":
            self.secrets[request.body["SecretId"]] = request.body["SecretString"]
        if request.operation.endswith("SecretValue"):
            return 200, {"SecretString": self.secrets[request.body["SecretId"]]}, {}
        return self.replies.popleft() if self.replies else (200, {}, {})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        if reply := self.server.aws.answer(Request(self.command, self.path, headers, body)):
            self.send(*reply)

    do_PUT = do_DELETE = do_POST

    def send(self, status, body, headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"content-length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def aws(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.aws = Aws(f"http://127.0.0.1:{server.server_port}")
        point_at(server.aws.url, monkeypatch)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.aws
        server.shutdown()
    forget()


def point_at(url, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    forget()


def forget():
    """What a warm function keeps."""
    services._client.cache_clear()
    toolbox._client.cache_clear()
    secrets._cache.clear()
