"""A web server of our own, behind a resolver and a connector that can reach nothing else."""

import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from stepwell.tools.builtin.backends import web_search
from stepwell.tools.http import exchange, guard
from stepwell.tools.rest import adapter

PUBLIC = "93.184.216.34"


@dataclass
class Web:
    port: int = 0
    requests: list = field(default_factory=list)
    pages: dict = field(default_factory=dict)  # By path: (status, headers, body), or a function.
    names: dict = field(default_factory=dict)  # Each name's addresses, or a function.
    dialled: list = field(default_factory=list)
    dead: set = field(default_factory=set)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def last(self):
        return self.requests[-1]

    def answer(self, path, body=b"", status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.pages[path] = status, {k.replace("_", "-"): v for k, v in headers.items()}, body

    async def resolve(self, host):
        if not (found := self.names.get(host)):
            raise socket.gaierror(host)
        return found() if callable(found) else found


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        web, body = self.server.web, self.rfile.read(int(self.headers.get("content-length", 0)))
        seen = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        web.requests.append(seen)
        page = web.pages.get(self.path.partition("?")[0], (200, {}, b"ok"))
        if page := page(seen) if callable(page) else page:
            self.send_response(page[0])
            for name, value in {**page[1], "Content-Length": len(page[2])}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(page[2])

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_QUERY = do_COPY = respond

    def log_message(self, *_):
        pass


class Connector(httpx.AsyncHTTPTransport):
    """Notes where it was asked to go, and goes to our server instead."""

    def __init__(self, web):
        super().__init__(verify=False)
        self.web = web

    async def handle_async_request(self, request):
        self.web.dialled.append((request.url.host, request.extensions.get("sni_hostname")))
        if request.url.host in self.web.dead:
            raise httpx.ConnectError("refused")
        url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self.web.port)
        ours = httpx.Request(request.method, url, headers=request.headers, stream=request.stream)
        return await super().handle_async_request(ours)


@pytest.fixture(scope="session")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.05], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def web(server, monkeypatch):
    server.web = web = Web(server.server_port, names={"example.test": [PUBLIC]})
    monkeypatch.setattr(guard, "resolve", web.resolve)
    for module in (exchange, adapter, web_search):
        monkeypatch.setattr(module, "connector", lambda: Connector(web))
    return web
