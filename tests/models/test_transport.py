import asyncio
import gzip
import socket
import ssl
import struct
from contextlib import contextmanager

import httpx
import pytest

from stepwell.models.providers.http import client
from stepwell.models.providers.transport import Transport

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


@contextmanager
def listening():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


async def answer(listener, reply, *, hang_up=False):
    """Gives the connection, and the request that came on it."""
    loop, request = asyncio.get_running_loop(), b""
    connection, _ = await loop.sock_accept(listener)
    while not request.endswith(b"\r\n\r\nbody"):
        request += await loop.sock_recv(connection, 65536)
    await loop.sock_sendall(connection, reply)
    if hang_up:
        connection.close()
    return connection, request


def close_and_wait(connection):
    """Blocks the loop until the other end's kernel has heard."""
    connection.setblocking(True)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 30))
    connection.close()


@pytest.fixture
async def http():
    return httpx.AsyncClient(transport=Transport(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), 30))


async def test_a_connection_that_closed_while_the_loop_stood_still_is_not_used(http):
    with listening() as (listener, url):
        for _ in range(2):
            answering = asyncio.create_task(answer(listener, OK))
            assert (await http.post(url, content=b"body")).text == "ok"
            close_and_wait((await answering)[0])


async def test_what_came_before_a_break_is_read(http):
    cut = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nwhole\r\n"
    with listening() as (listener, url):
        answering, read = asyncio.create_task(answer(listener, cut, hang_up=True)), b""
        async with http.stream("POST", url, content=b"body") as response:
            await asyncio.sleep(0.02)  # The harder case: the break is known before any read.
            with pytest.raises(httpx.ReadError, match="cut short"):
                async for data in response.aiter_bytes():
                    read += data
        await answering
    assert read == b"whole"


async def test_a_login_is_sent_a_body_is_unpacked_and_a_redirect_is_not_followed(http):
    packed = gzip.compress(b"moved")
    head = b"HTTP/1.1 307 Moved\r\nlocation: /there\r\ncontent-encoding: gzip\r\nconnection: close"
    with listening() as (listener, url):
        answering = asyncio.create_task(answer(listener, head + b"\r\n\r\n" + packed, hang_up=True))
        response = await http.post(url.replace("//", "//a:b@") + "/x%2Fy?v=1", content=b"body")
        _, request = await answering
    assert (response.status_code, response.text) == (307, "moved")
    assert request.startswith(b"POST /x%2Fy?v=1 ") and b": Basic YTpi\r\n" in request


async def test_an_answer_that_is_not_http_does_not_show_the_url(http):
    with listening() as (listener, url):
        answering = asyncio.create_task(answer(listener, b"SSH-2.0\r\n\r\n", hang_up=True))
        with pytest.raises(httpx.TransportError, match=r"^its answer is not HTTP$"):
            await http.post(f"{url}/?key=secret", content=b"body")
        await answering


async def test_a_proxy_in_the_environment_is_used(monkeypatch):
    with listening() as (listener, proxy):
        monkeypatch.setenv("http_proxy", proxy)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        answering = asyncio.create_task(answer(listener, OK, hang_up=True))
        url = httpx.URL("http://127.0.0.2:9/v1")
        assert (await client(url).post(url, content=b"body")).text == "ok"
        assert (await answering)[1].startswith(b"POST http://127.0.0.2:9/v1 ")
