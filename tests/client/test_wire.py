"""Retries, pages and text, against replies that a test makes up."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest

from stepwell.client import Client, Event, failures
from stepwell.client.events import Transcript
from stepwell.client.resources import attachments
from stepwell.errors import ProjectError, RequestError, RunError, StepwellError, Unavailable
from stepwell.project.sections.attachments import MAX_BYTES

LOGIN = {"id": "log_1", "source": "s", "status": "pending"}


def client_of(*replies):
    seen, left = [], list(replies)

    def answer(request):
        seen.append(request)
        if isinstance(reply := left.pop(0), Exception):
            raise reply
        return reply if isinstance(reply, httpx.Response) else httpx.Response(200, json=reply)

    return Client("http://127.0.0.1", "key", transport=httpx.MockTransport(answer)), seen


def busy(retry_after, status=503):
    return httpx.Response(status, headers={"retry-after": retry_after})


def test_retry_after_is_honoured(monkeypatch):
    pauses = []
    clock = SimpleNamespace(sleep=lambda seconds: pauses.append(seconds) or asyncio.sleep(0))
    monkeypatch.setattr(failures, "asyncio", clock)
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=55), usegmt=True)
    client, _ = client_of(busy("7"), busy(later), LOGIN, busy("soon"), LOGIN, busy("3600"))
    assert client.logins.get("a") == client.logins.get("a")
    with pytest.raises(Unavailable):
        client.logins.get("a")
    assert len(pauses) == 3 and 7 < pauses[0] < 8 < pauses[1] < 56 and pauses[2] < 1


def test_a_throttled_request_is_retried_for_longer_than_a_failed_one(monkeypatch):
    monkeypatch.setattr(failures, "BUSY_DELAYS", (0.001,) * 10)
    by_lambda = httpx.Response(500, json={"message": "Internal server error"})
    by_gateway = httpx.Response(429, json={"message": "Too Many Requests"})
    client, _ = client_of(*[by_lambda, by_gateway] * 5, LOGIN, *[by_gateway] * 11, by_lambda)
    assert client.logins.get("a").id == "log_1"
    with pytest.raises(Unavailable):
        client.logins.get("a")
    with pytest.raises(Unavailable, match="may have taken effect"):
        client.logins.begin("s")


def test_an_unsafe_request_is_repeated_only_if_it_had_no_effect():
    client, _ = client_of(httpx.ConnectError("refused"), busy("0", 429), LOGIN)
    assert client.logins.begin("s").id == "log_1"
    for failure in (httpx.ReadTimeout(""), busy("0"), httpx.Response(504)):
        with pytest.raises(Unavailable, match="not repeated"):
            client_of(failure, LOGIN)[0].logins.begin("s")


def test_a_stream_that_keeps_failing_gives_up():
    problem = '{"status": 503, "code": "database_unavailable", "detail": "Down."}'
    frames = f": heartbeat\n\nevent: error\ndata: {problem}\n\n"
    sse = {"content-type": "text/event-stream"}
    client, _ = client_of(*(httpx.Response(200, headers=sse, text=frames) for _ in range(3)))
    with pytest.raises(Unavailable, match="Down"):
        list(client.runs.events("run_1"))


def test_pages_are_fetched_as_they_are_reached():
    files = [{"path": p, "size": 1, "sha256": "", "updated_at": "2030-01-01T00:00Z"} for p in "abc"]
    pages = [{"items": files[:2], "next": "b"}, {"items": [], "next": "c"}, {"items": files[2:]}]
    client, seen = client_of(*pages)
    listed = client.workspace.list("s")
    assert next(listed).path == "a" and len(seen) == 1
    assert [file.path for file in listed] == ["b", "c"]
    assert dict(seen[-1].url.params) == {"session": "s", "cursor": "c"}

    tool = {"name": "t", "description": "", "parameters": {}}
    client, _ = client_of(*[{"items": [tool] * 1000, "next": "more"}] * 2)
    assert len(list(client.tools.list(limit=1001))) == 1001


def test_a_newer_server_is_understood_and_a_stranger_is_not():
    newer = LOGIN | {"status": "paused", "colour": "red"}
    client, _ = client_of(newer, {"hello": 1}, httpx.Response(200, html="<p>Welcome"))
    login = client.logins.get("a")
    assert (login.status, login.colour, login.to_json()) == ("paused", "red", newer)
    for _ in range(2):
        with pytest.raises(StepwellError, match="Check that this is Stepwell's URL"):
            client.logins.get("a")


def said(*steps):
    """A step is an event's type if it has a dot, and else a piece of text."""
    transcript = Transcript()
    kinds = [step if "." in step else "text.delta" for step in steps]
    events = [Event(0, kind, {"run": "r", "text": s}) for kind, s in zip(kinds, steps, strict=True)]
    return "".join(map(transcript.add, events))


def test_text_is_only_added_to():
    assert said("text.done", "a", "text.done", "text.reset", "b", "text.done") == "a\n\nb"
    assert said("ab", "c", "text.reset", "a", "text.reset", "a", "bcd", "text.done") == "abcd"
    for retry in (["ax"], ["a", "text.done"], ["run.finished"]):
        with pytest.raises(RunError, match="broke off"):
            said("ab", "text.reset", *retry)


def test_bad_input_is_refused_before_anything_is_sent(tmp_path):
    client, seen = client_of()
    mistakes = {
        "can't be attached": {"attachments": tmp_path / "gone.txt"},
        "can't be sent as JSON": {"context": {"when": object()}},
        "printable ASCII": {"idempotency_key": "é"},
    }
    for message, options in mistakes.items():
        with pytest.raises(RequestError, match=message):
            client.runs.start("hi", **options)
    assert seen == [] and attachments.MAX_BYTES == MAX_BYTES


def test_a_redirected_download_never_carries_the_key(tmp_path):
    received = []

    class Bucket(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append((self.path, self.headers["authorization"]))
            self.send_response(200 if "fresh" in self.path else 403)
            self.end_headers()
            self.wfile.write(b"content")

    with HTTPServer(("127.0.0.1", 0), Bucket) as bucket:
        threading.Thread(target=bucket.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{bucket.server_port}/file?signature="
        signatures = ("fresh", "old", "fresh")
        client, _ = client_of(
            *(httpx.Response(307, headers={"location": url + it}) for it in signatures)
        )
        assert client.attachments.download("run_1", "att_1") == b"content"
        with pytest.raises(StepwellError, match="answered the download with 403"):
            client.attachments.download("run_1", "att_1")
        longer = attachments.RunFile(id="att_1", name="a.txt", media_type="text/plain", size=8)
        with pytest.raises(StepwellError, match="has 7 bytes, not 8"):
            client.attachments.save("run_1", longer, tmp_path)
        bucket.shutdown()
    assert received == [(f"/file?signature={it}", None) for it in signatures]
    assert list(tmp_path.iterdir()) == []


def test_whom_it_talks_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STEPWELL_URL", raising=False)
    monkeypatch.delenv("STEPWELL_API_KEY", raising=False)
    for wrong in [(), ("http://a",), ("example", "k"), ("http://a:b", "k"), ("http://a", "“k”")]:
        with pytest.raises(ProjectError):
            Client(*wrong)
    assert list(tmp_path.iterdir()) == []

    monkeypatch.setenv("STEPWELL_URL", "http://127.0.0.1/prod")
    monkeypatch.setenv("STEPWELL_API_KEY", "k")

    def echo(request):
        return httpx.Response(200, json={str(request.url): request.headers["authorization"]})

    reply = Client(transport=httpx.MockTransport(echo), tenant="t").request("GET", "v1/me?a=1")
    assert reply == {"http://127.0.0.1/prod/v1/me?a=1&tenant=t": "Bearer k"}
