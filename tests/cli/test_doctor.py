import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from stepwell.testing import Call, Fail, Say
from tests.cli.conftest import KEY

pytestmark = pytest.mark.interop  # Each starts many processes.

NO_AWS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}


def obliging(request):
    if "order_status" in request.prompt and not request.results:
        return Say(calls=[Call("order_status", {"order_id": "A1001"})])
    return "OK"


@pytest.fixture
def doctor(served):
    def run(*arguments, url=served.host.url, **env):
        env = {"STEPWELL_API_KEY": KEY} | NO_AWS | env
        done = served.run("doctor", "--url", url, *arguments, **env)
        lines = [line.split(maxsplit=2) for line in done.stdout.splitlines()]
        done.warnings = [text for outcome, _, text in lines if outcome == "warn"]
        lines = [line for line in lines if line[0] != "warn"]
        done.outcomes = {check: outcome for outcome, check, _ in lines}
        done.said = {check: text for _, check, text in lines}
        return done

    served.model.respond = obliging
    return run


@contextmanager
def serving(answer):
    """`answer(method, path, headers, body)` gives a whole reply, so nothing here can stream."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = answer(self.command, self.path, dict(self.headers), body)
            with suppress(ConnectionError):
                self.send_response(reply.status_code)
                self.send_header("content-type", reply.headers["content-type"])
                self.end_headers()
                self.wfile.write(reply.content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def runs(served, **query):
    headers = {"authorization": f"Bearer {KEY}"}
    return httpx.get(f"{served.host.url}/v1/runs", params=query, headers=headers).json()["items"]


def test_a_sound_host_passes_with_an_instant_model(doctor, served):
    done = doctor()
    passed = dict.fromkeys(("health", "key", "model", "streaming", "tool"), "ok")
    assert (done.returncode, done.outcomes) == (0, passed | {"queue": "skip"})
    assert done.said["tool"] == "order_status ran."
    assert {run["status"] for run in runs(served)} <= {"succeeded", "cancelled"}


def test_a_buffering_proxy_fails_streaming_alone(doctor, served):
    def forward(method, path, headers, body):
        url = served.host.url + path.removeprefix("/live")
        return http.request(method, url, headers=headers, content=body)

    with httpx.Client(timeout=60) as http, serving(forward) as proxy:
        done = doctor(url=f"{proxy}/live")
    assert done.returncode == 1
    assert [check for check, outcome in done.outcomes.items() if outcome == "FAIL"] == ["streaming"]
    assert "Turn off response buffering" in done.said["streaming"]


def test_a_wrong_key_is_reported_once(doctor):
    done = doctor(STEPWELL_API_KEY="not-the-key")
    assert (done.returncode, *done.outcomes.values()) == (1, "ok", "FAIL", *["skip"] * 4)
    assert "ReadOwnerKey" in done.said["key"]


def test_another_site_is_not_healthy(doctor):
    with serving(lambda *_: httpx.Response(200, html="<p>Welcome")) as site:
        assert "not as Stepwell does" in doctor(url=site).said["health"]
    assert "can't be reached" in doctor(url=site).said["health"]


def test_a_failing_model_is_quoted(doctor, served):
    served.model.respond = lambda _: Fail(400, message="no such \x1b[31mmodel")
    done = doctor()
    assert (done.returncode, done.outcomes["model"]) == (1, "FAIL")
    assert "no such" in done.said["model"]
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("reply", "outcome", "text"),
    [
        (Say("I would rather not."), "skip", "did not call order_status"),
        (Say(calls=[Call("order_status", {})]), "skip", "called order_status wrongly"),
        (Say(calls=[Call("order_status", {"order_id": "X"})]), "ok", "There is no order X"),
        (Say(calls=[Call("refund", {"order_id": "A1001"})]), "skip", "chose refund"),
    ],
)
def test_the_tool_check_says_what_the_model_did(doctor, served, reply, outcome, text):
    served.model.respond = lambda r: reply if "order_status" in r.prompt and not r.turn else "OK"
    done = doctor()
    assert done.outcomes["tool"] == outcome
    assert text in done.said["tool"]
    assert runs(served, status="waiting") == []


@pytest.mark.parametrize(
    ("options", "agent"),
    [("", ""), ("idempotent=True, approve=True", ""), ("idempotent=True", "approve: ['order_*']")],
)
def test_an_unsafe_tool_is_never_asked_for(doctor, served, tmp_path, options, agent):
    for folder in ("agents", "tools"):
        (tmp_path / folder).mkdir()
    (tmp_path / "agents/support.yaml").write_text(f"tools: [order_status]\n{agent}")
    (tmp_path / "tools/orders.py").write_text(
        f"from stepwell import tool\n@tool({options})\ndef order_status(order_id: str):\n 'Look.'"
    )
    served.model.requests.clear()
    done = doctor(cwd=tmp_path)
    assert (done.returncode, done.outcomes["tool"]) == (0, "skip")
    assert "no Python tool that is idempotent" in done.said["tool"]
    assert not any("order_status" in request.prompt for request in served.model.requests)


@pytest.mark.parametrize(("delivers", "outcome"), [(True, "ok"), (False, "FAIL")])
def test_the_queue_must_start_a_run(doctor, served, delivers, outcome):
    def sqs(method, path, headers, body):
        if delivers:
            message, key = json.loads(body)["MessageBody"], {"authorization": f"Bearer {KEY}"}
            httpx.post(f"{served.host.url}/v1/runs", content=message, headers=key)
        return httpx.Response(200, json={"MessageId": "1"})

    with serving(sqs) as url:
        aws = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x"}
        seconds = "30" if delivers else "6"
        done = doctor("--queue-url", f"{url}/0/requests", "--timeout", seconds, **aws)
    assert done.outcomes["queue"] == outcome
    assert ("dead-letter queue" in done.said["queue"]) != delivers


def test_it_needs_a_key_and_a_url(shell):
    for arguments, named in (((), "--url"), (("--url", "http://127.0.0.1:1"), "STEPWELL_API_KEY")):
        done = shell.run("doctor", *arguments)
        assert (done.returncode, named in done.stderr) == (2, True)


def test_findings_as_json(shell):
    with serving(lambda *_: httpx.Response(404)) as site:
        done = shell.run("doctor", "--url", site, "--json", STEPWELL_API_KEY=KEY)
    outcomes = [(it["check"], it["outcome"]) for it in json.loads(done.stdout)]
    assert (done.returncode, outcomes[:2]) == (1, [("health", "fail"), ("key", "skip")])
