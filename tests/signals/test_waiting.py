import asyncio
import hashlib
import json
import time
from datetime import timedelta

import httpx
import pytest
import stripe

from stepwell import WaitFor
from stepwell.client import AsyncClient
from stepwell.errors import Conflict
from stepwell.evals.following import Target
from stepwell.project.sections.triggers import Trigger
from stepwell.project.sections.webhooks import Hook
from stepwell.runs import signals
from stepwell.runs.views import get_run
from stepwell.service.recovery import lost_jobs
from tests.api.wire import bearer, problem
from tests.guardrails.tables import tables_holding
from tests.observe import eventually, sql
from tests.signals.conftest import NEW_SECRET, OLD_SECRET, calling
from tests.triggers.messages import deliver, event, sqs

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Farm:
    """Starts runs in one tenant, and counts the jobs that their tools start."""

    def __init__(self, stepwell, api, tenant, file):
        self.stepwell, self.api, self.tenant, self.file = stepwell, api, tenant, file
        self.fields = {"tenant": tenant, "context": {"starts": str(file)}}
        self.scope = stepwell.host.runtime.database.tenant(tenant)

    @property
    def starts(self):
        return self.file.read_text().split() if self.file.exists() else []

    async def render(self, key="job", **arguments):
        return await self.stepwell.run(calling(render={"key": key, **arguments}), **self.fields)

    async def send(self, key="job", **outcome):
        return await self.api.post("/v1/signals", json={"key": key, **outcome})

    async def output(self, run):
        await self.stepwell.events(run)
        return (await get_run(self.scope, run.id)).output

    async def repeat(self, run, how, **body):
        reply = await self.api.post(f"/v1/runs/{run.id}/{how}", json=body or None)
        assert reply.is_success, reply.text
        return await self.stepwell.wait(await get_run(self.scope, reply.json()["id"]))

    def age(self):
        statement = "UPDATE signals SET expires_at = now() WHERE tenant = %s"
        sql(self.stepwell.database_url, statement, self.tenant)


@pytest.fixture
def farm(stepwell, api, tenant, tmp_path):
    return Farm(stepwell, api, tenant, tmp_path / "starts")


@pytest.mark.parametrize("in_place", [4, 0])
async def test_a_signal_completes_the_call_once(farm, tune, in_place):
    tune(max_calls_in_place=in_place)
    run = await farm.render()
    [wait] = run.waits
    assert (run.status, run.pending, wait.key, wait.tool) == ("waiting", [], "job", "render")
    assert wait.expires_at - wait.created_at == timedelta(hours=1)

    replies = await asyncio.gather(*(farm.send(result={"a": 1, "b": "é"}) for _ in range(3)))
    receipts = sorted((it.status_code, it.json()["status"], it.json()["runs"]) for it in replies)
    assert receipts == [(200, "delivered", [run.id]), *[(200, "duplicate", [])] * 2]
    assert (await farm.output(run), farm.starts) == ('{"a": 1, "b": "é"}', ["job"])
    assert (await farm.send(result={"b": "é", "a": 1})).json()["status"] == "duplicate"
    problem(await farm.send(error="no"), 409, "signal_conflict")

    entries = (await farm.api.get("/v1/audit")).json()["items"]
    [sent] = [it for it in entries if it["action"] == "signal.sent"]
    assert sent["actor"] and sent["details"]["runs"] == [run.id]
    assert "job" not in json.dumps(sent)
    assert "refused.signal" in [it["action"] for it in entries]


async def test_an_early_signal_is_kept_for_a_day(farm):
    reply = await farm.send(result="early")
    assert (reply.status_code, reply.json()["status"]) == (202, "kept")
    assert (await farm.render()).output == "early"
    runtime = farm.stepwell.host.runtime
    farm.age()
    run = await farm.render()
    assert run.status == "waiting"
    assert (await farm.stepwell.signal(run, result="again")).output == "again"

    farm.age()
    await signals.drop_expired(runtime, farm.tenant)
    assert await farm.scope.rows("SELECT key FROM signals") == []
    assert await farm.scope.rows("SELECT run FROM waits WHERE run = %s", run.id) == []


async def test_no_race_with_the_parking_loses_a_signal(farm):
    async def race(number):
        key = f"job{number}"
        run = await farm.stepwell.start(calling(render={"key": key}), **farm.fields)
        await eventually(lambda: key in farm.starts)
        await farm.send(key, result=key)
        return await farm.output(run)

    assert await asyncio.gather(*map(race, range(8))) == [f"job{it}" for it in range(8)]


async def test_every_run_of_the_tenant_that_waits_gets_the_signal(farm):
    runs = [await farm.render(), await farm.render()]
    other = await farm.stepwell.run(calling(render={"key": "job"}), tenant=f"not-{farm.tenant}")
    assert (await farm.send(error="It broke.")).json()["runs"] == [it.id for it in runs]
    for run in runs:
        result = (await farm.stepwell.events(run, until="tool.result"))[-1].data
        assert (result["content"], result["is_error"]) == ("It broke.", True)
    assert (await farm.stepwell.wait(other)).waits == other.waits != []


async def test_a_timeout_goes_to_the_model_as_an_error(farm):
    run = await farm.render(timeout=0.2)
    assert "'job' timed out" in await farm.output(run)
    assert (await farm.stepwell.events(run, until="tool.result"))[-1].data["is_error"]
    assert ((await farm.send(result="late")).json()["status"], farm.starts) == ("kept", ["job"])


async def test_a_strategy_waits_for_signals(farm):
    run = await farm.stepwell.run("a b", agent="patient", tenant=farm.tenant)
    assert [it.key for it in run.waits] == ["a", "b"]
    run = await farm.stepwell.signal(run, key="b", error="no")
    assert [it.key for it in run.waits] == ["a"]
    await farm.stepwell.cancel(run)
    retry = await farm.repeat(run, "retry")
    assert retry.waits == run.waits
    assert (await farm.stepwell.signal(retry, result="yes")).output == "yes !no"
    assert [it.role for it in await farm.stepwell.messages(retry)][-2:] == ["user", "assistant"]
    spans = (await farm.api.get(f"/v1/runs/{retry.id}/trace")).json()["spans"]
    assert "wait signal" in [it["name"] for it in spans]


async def test_a_result_is_redacted_and_paged_like_any_other(farm):
    context = {"api_token": "a-very-secret-token"}
    run = await farm.stepwell.run(
        calling(render={"key": "job"}), tenant=farm.tenant, context=context
    )
    run = await farm.stepwell.signal(run, result="a-very-secret-token\0 " + "x" * 20_000)
    assert "a-very-secret-token" not in run.output and len(run.output) < 17_000
    assert await farm.scope.value("SELECT length(content) FROM results") > 20_000


async def test_guardrails_check_the_result(farm):
    run = await farm.stepwell.run(calling(render={"key": "job"}), agent="guarded", **farm.fields)
    run = await farm.stepwell.signal(run, result="Write to ann@example.com")
    assert run.output.startswith("Write to") and "ann@example.com" not in run.output


@pytest.mark.parametrize("agent", ["studio", "frugal"])
async def test_a_wait_is_never_cached_and_nor_is_its_runs_answer(farm, agent):
    for result in ("one", "two"):
        run = await farm.stepwell.run(calling(render_cached={}), **farm.fields | {"agent": agent})
        assert (await farm.stepwell.signal(run, result=result)).output == result
    assert len(set(farm.starts)) == 2


async def test_an_approved_call_waits_and_keeps_its_edits(farm):
    run = await farm.stepwell.run(calling(render_approved={"key": "a"}), **farm.fields)
    run = await farm.stepwell.decide(run, approve=True, arguments={"key": "b"})
    run = await farm.stepwell.signal(run, result="done")
    assert ('{"key": "b"}]\ndone' in run.output, farm.starts) == (True, ["b"])


async def test_a_retry_takes_over_the_wait(farm):
    run = await farm.render()
    await farm.stepwell.cancel(run)
    retry = await farm.repeat(run, "retry")
    assert retry.waits == run.waits
    assert (await farm.stepwell.cancel(retry)).waits == []
    assert (await farm.send(result="done")).json()["status"] == "kept"
    farm.age()
    await signals.drop_expired(farm.stepwell.host.runtime, farm.tenant)
    assert ((await farm.repeat(retry, "retry")).output, farm.starts) == ("done", ["job"])


async def test_a_wait_that_begins_after_a_cancel_is_kept_for_a_retry(farm):
    run = await farm.stepwell.start(calling(render={"key": "job", "held": True}), **farm.fields)
    await eventually(lambda: farm.starts)
    await farm.stepwell.cancel(run)
    farm.file.with_suffix(".released").touch()
    await eventually(lambda: farm.scope.rows("SELECT key FROM waits"))
    retry = await farm.repeat(run, "retry")
    assert ([it.key for it in retry.waits], farm.starts) == (["job"], ["job"])


async def test_a_fork_shares_an_unfinished_wait(farm):
    run = await farm.stepwell.run(calling(render={"key": "job"}, note={}), **farm.fields)
    steps = (await farm.api.get(f"/v1/runs/{run.id}/steps")).json()["items"]
    fork = await farm.repeat(run, "fork", step=steps[-1]["step"])
    assert fork.waits == run.waits
    farm.stepwell.model.script("Ready.", "Ready.")
    await farm.send(result="done")
    for each in (run, fork):
        events = await farm.stepwell.events(each)
        results = [it.data["content"] for it in events if it.type == "tool.result"]
        assert results == ["noted", "done"]
    assert farm.starts == ["job"]


async def test_the_session_goes_on_while_a_call_waits(farm):
    first = await farm.stepwell.run(calling(render={"key": "job"}), session="s", **farm.fields)
    farm.stepwell.model.script("Still rendering.")
    await farm.stepwell.run("Any news?", session="s", **farm.fields)
    sent = farm.stepwell.model.requests[-1].body["messages"]
    [shown] = [it["content"] for it in sent if it["role"] == "tool"]
    assert "waiting for an outside event" in shown
    farm.stepwell.model.script("It is ready.")
    assert (await farm.stepwell.signal(first, result="video.mp4")).output == "It is ready."
    assert "video.mp4" in farm.stepwell.model.requests[-1].body["messages"][-1]["content"]


async def test_a_restart_finds_the_timers(farm):
    run = await farm.render()
    await farm.send("other", result="")
    jobs = await lost_jobs(farm.stepwell.host.runtime.database)
    assert [it for it in jobs if it["tenant"] == farm.tenant and it["job"] != "watch"] == [
        {"job": "expire", "tenant": farm.tenant, "run": run.id},
        {"job": "drop_signals", "tenant": farm.tenant},
    ]


async def test_erasing_a_user_erases_the_signals_that_their_runs_received(farm):
    run = await farm.stepwell.run(calling(render={"key": "job"}), user="ann", **farm.fields)
    await farm.stepwell.signal(run, result="Ann paid.")
    assert (await farm.api.delete("/v1/users/ann")).is_success
    assert await farm.scope.rows("SELECT key FROM signals UNION SELECT key FROM waits") == []


async def test_erasure_reaches_signals_that_no_run_received(farm):
    async def keys():
        return {row["key"] for row in await farm.scope.rows("SELECT key FROM signals")}

    run = await farm.stepwell.run(calling(render={"key": "late"}), user="ann", **farm.fields)
    await farm.stepwell.cancel(run)
    await farm.scope.rows("UPDATE waits SET expires_at = now()")
    call = await farm.scope.value("SELECT key FROM cut_calls")
    own_key = hashlib.sha256(f"{run.id}/{call}".encode()).hexdigest()[:32]
    users = {"late": None, own_key: None, "named": "ann", "bob's": "bob", "nobody's": None}
    for key, user in users.items():
        assert (await farm.send(key, result="Paid.", user=user)).status_code == 202
    await farm.api.delete(f"/v1/sessions/{run.session}", params={"user": "ann"})
    assert await keys() == {"named", "bob's", "nobody's"}
    await farm.api.delete("/v1/users/ann")
    assert await keys() == {"bob's", "nobody's"}


async def test_no_table_can_be_read_for_a_signal_that_has_yet_to_pass_guardrails(farm):
    await farm.stepwell.cancel(await farm.render())
    await farm.send(result="ann@example.com")
    assert await farm.scope.value("SELECT signal_id FROM waits")
    assert await farm.scope.value("SELECT digest FROM signals") is None
    assert not tables_holding(farm.stepwell.database_url, "ann@example.com")


async def test_a_signal_that_was_stored_unencrypted_is_delivered_and_recognised(farm):
    signal = signals.Signal(key="job", result="early")
    await farm.send(result="early")
    change = "UPDATE signals SET outcome = %s, digest = decode(%s, 'hex')"
    await farm.scope.rows(change, json.dumps(signal.outcome()), signal.digest())
    assert (await farm.send(result="early")).json()["status"] == "duplicate"
    assert (await farm.render()).output == "early"


@pytest.mark.parametrize("limit", [{"user": "ann"}, {"agents": ["studio"]}, {"role": "viewer"}])
async def test_only_staff_end_a_wait(farm, limit):
    run = await farm.stepwell.run(calling(render={"key": "job"}), user="ann", **farm.fields)
    made = await farm.api.post("/v1/keys", json={"role": "member", **limit})
    headers = bearer(made.json()["key"])
    signal = {"key": "job", "result": "paid"}
    problem(await farm.api.post("/v1/signals", json=signal, headers=headers), 403, "forbidden")
    decision = {"id": run.waits[0].call, "approve": True, "answer": "paid"}
    reply = await farm.api.post(f"/v1/runs/{run.id}/decisions", json=decision, headers=headers)
    assert reply.status_code in (403, 404)
    assert (await get_run(farm.scope, run.id)).waits == run.waits


async def test_bad_input_is_refused(farm):
    bodies = [{}, {"result": 1, "error": "x"}, {"error": ""}, {"result": 1, "extra": 1}]
    bodies += [{"key": key, "result": 1} for key in ("", " a", "a\0", "a\nb", "k" * 257, 5)]
    for body in bodies:
        problem(await farm.send(**body), 422, "invalid_request")
    for arguments in [(5,), ("",), ("a", 0), ("a", "1h"), ("a", timedelta(days=366))]:
        with pytest.raises(ValueError, match=r"^(key|timeout): should be"):
            WaitFor(*arguments)
    with pytest.raises(ValueError, match="takes no input"):
        Trigger(signal="{{ id }}", input="Hello")
    with pytest.raises(ValueError, match="can't use 'sns'"):
        Hook(secret="SECRET", signal="{{ sns }}")


async def test_the_client_returns_at_a_wait_and_sends_its_signal(farm):
    key = farm.api.headers["authorization"].split()[1]
    async with AsyncClient(str(farm.api.base_url), key) as client:
        run = await client.runs.run(calling(render={"key": "job"}))
        assert (run.status, [it.key for it in run.waits]) == ("waiting", ["job"])
        with pytest.raises(Conflict, match="waits for a signal: 'job'"):
            [piece async for piece in client.runs.text(run.id)]
        assert (await client.signals.send("job", result=[1])).runs == [run.id]
        assert (await client.runs.wait(run.id)).text == "[1]"

        run = await client.runs.run(calling(render={"key": "other"}))
        target = Target(client, timeout=1)
        reason = target.failure_reason(await target.follow(run.to_json()))
        assert reason == "it was still waiting for a signal after 1 seconds: 'other'"


async def test_protocols_say_that_the_run_waits(farm):
    text = calling(render={"key": "job"})
    chat = {"model": "studio", "messages": [{"role": "user", "content": text}]}
    completion = (await farm.api.post("/v1/chat/completions", json=chat)).json()
    assert "[Waiting for a signal about render" in completion["choices"][0]["message"]["content"]
    assert [it["key"] for it in completion["stepwell"]["waits"]] == ["job"]

    messages = [{"id": "m", "role": "user", "content": text}]
    given = {"threadId": "t", "runId": "r", "messages": messages, "tools": [], "context": []}
    reply = await farm.api.post("/v1/ag-ui", json=given | {"state": {}, "forwardedProps": {}})
    finished = json.loads(reply.text.strip().rpartition("data: ")[2])
    assert finished["outcome"]["type"] == "success"
    assert [it["key"] for it in finished["metadata"]["stepwell"]["waits"]] == ["job"]

    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]}
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    reply = await farm.api.post("/a2a", json=rpc, headers={"A2A-Version": "1.0"})
    status = reply.json()["result"]["task"]["status"]
    assert status["state"] == "TASK_STATE_WORKING"
    assert "waits for the signal 'job'" in status["message"]["parts"][0]["text"]

    call = {"name": "get_run", "arguments": {"run": completion["stepwell"]["run"]}}
    rpc |= {"method": "tools/call", "params": call}
    accept = {"Accept": "application/json, text/event-stream"}
    reply = await farm.api.post("/mcp", json=rpc, headers=accept)
    assert "waits for the signal 'job'" in reply.text


async def test_an_event_sends_a_signal(farm):
    done, failed = await farm.render("a"), await farm.render("b")

    def record(**detail):
        return sqs(event({"tenant": farm.tenant, **detail}), queue="shop-trigger-farm")

    assert await deliver(farm.stepwell, record(job="a", state="started")) == []
    assert await farm.scope.rows("SELECT key FROM signals") == []
    records = [record(job="a", state="done", url=url) for url in ("first", "first", "second")]
    assert await deliver(farm.stepwell, *records, record(job="b", state="failed")) == []
    assert [await farm.output(done), await farm.output(failed)] == ["first", "Error: It failed."]
    keyless = record(job="", state="failed")
    assert await deliver(farm.stepwell, keyless) == [keyless["messageId"]]


async def test_a_stripe_webhook_sends_a_signal(farm):
    def payment(type="payment_intent.succeeded", **metadata):
        data = {"object": {"metadata": {"tenant": farm.tenant, "note": "é", **metadata}}}
        return json.dumps({"id": farm.tenant, "type": type, "data": data}, ensure_ascii=False)

    def sign(body, secret=NEW_SECRET, age=0):
        return stripe.WebhookSignature.generate_signature_header(
            body, secret, timestamp=int(time.time()) - age
        )

    run, body = await farm.render(), payment(key="job")
    async with httpx.AsyncClient(base_url=farm.api.base_url, timeout=30) as keyless:

        async def post(body, header):
            headers = {"Stripe-Signature": header}
            return await keyless.post("/v1/hooks/stripe", content=body, headers=headers)

        refused = [sign(body, "whsec_other"), sign(body, age=400), sign(body, age=-400)]
        refused += [sign(body + " "), sign(body).replace("v1=", "v0="), "t=x,v1=", "v1", ""]
        for header in refused:
            problem(await post(body, header), 401, "invalid_signature")
        for other in (payment(), payment("payment_intent.created", key="job")):
            assert (await post(other, sign(other))).json()["status"] == "ignored"

        # While a secret is rolled, Stripe signs with each. Stepwell may hold either or both.
        reply = await post(body, f"{sign(body, OLD_SECRET)},v1={'0' * 64},v0=00")
        assert (reply.status_code, reply.json()["status"]) == (202, "signalled")
        assert await farm.output(run) == body
        farm.age()
        assert (await post(body, sign(body))).json()["status"] == "duplicate"
