import asyncio
import json
from functools import partial

import httpx
import pytest
import pytest_asyncio
from websockets.exceptions import ConnectionClosed, InvalidStatus

from stepwell.access.keyring import CONFIGURED_OWNER, Keyring
from stepwell.errors import Unauthorized, Unavailable
from stepwell.service.sockets import dispatcher, subscriptions
from stepwell.service.sockets.connections import Connections
from stepwell.store.connections import Pool
from stepwell.testing import Say
from tests.api.wire import OWNER, follow, run
from tests.observe import eventually, sql
from tests.sockets.wire import peer

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(loop_scope="module")
async def url(owner):
    async with httpx.AsyncClient(base_url=owner.base_url) as keyless:
        return (await keyless.get("/v1/socket")).json()["url"]


@pytest.fixture
def dial(url, api):
    return partial(peer, url, api.headers["authorization"].removeprefix("Bearer "))


@pytest.fixture
def holders(stepwell, tenant):
    select = "SELECT holder FROM subscriptions WHERE tenant = %s"
    return lambda: [row["holder"] for row in sql(stepwell.database_url, select, tenant)]


async def parked(client, holders):
    started = await client.do("start", request={"input": "refund"})
    await client.until("run.waiting")
    await eventually(lambda: holders() == [None])
    return started["id"], {"id": (await client.until("decision.requested"))["id"], "approve": True}


async def refusal(url, key=None):
    with pytest.raises(InvalidStatus) as refused:
        async with peer(url, key):
            pass
    return refused.value.response.status_code


async def test_a_reconnect_resumes_with_exactly_the_events_of_the_stream(dial, api, hold):
    async with dial() as first:
        id = (await first.do("start", request={"input": "count"}))["id"]
        await first.until("text.delta")
    async with dial() as second:
        await second.do("subscribe", run=id, after=first.ids[-1])
        hold.set()
        assert (await second.until("run.finished"))["output"] == "one two three"
    got = [(str(it["event_id"]), it["event"], it["data"]) for it in first.events + second.events]
    frames = [it for it in await follow(api, id) if "id" in it]
    assert got == [(it["id"], it["event"], it["data"]) for it in frames]


@pytest.mark.parametrize("waker", ["socket", "http", "cancel"])
async def test_a_parked_run_holds_no_relay_and_gets_one_when_it_wakes(dial, api, holders, waker):
    async with dial() as client:
        id, decision = await parked(client, holders)
        if waker == "http":
            await api.post(f"/v1/runs/{id}/decisions", json=decision)
        elif waker == "socket":
            await client.do("decide", run=id, decision=decision)
        else:
            await client.do("cancel", run=id)
        status = (await client.until("run.finished"))["status"]
        assert status == ("cancelled" if waker == "cancel" else "succeeded")
        assert client.ids == list(range(1, len(client.ids) + 1))
        await eventually(lambda: holders() == [])


async def test_a_queued_run_is_relayed_when_its_turn_comes(dial, api, holders, hold):
    await api.post("/v1/runs", json={"input": "count", "session": "s"})
    async with dial() as client:
        queued = await client.do("start", request={"input": "next", "session": "s"})
        assert queued["status"] == "queued"
        await eventually(lambda: holders() == [None])
        hold.set()
        assert (await client.until("run.finished"))["output"] == "said next"


async def test_a_relay_whose_time_is_up_hands_over(dial, holders, hold, tune):
    tune(stream_seconds=0.2)
    async with dial() as client:
        await client.do("start", request={"input": "count"})
        await client.until("text.delta")
        seen = set()
        await eventually(lambda: seen.update(holders()) or len(seen - {None}) > 2)
        hold.set()
        await client.until("run.finished")
        assert client.ids == list(range(1, len(client.ids) + 1))


async def test_a_dead_relays_job_is_taken_up_when_it_comes_again(
    stepwell, dial, tenant, monkeypatch
):
    jobs, sockets = [], stepwell.host.sockets
    async with dial() as client:
        with monkeypatch.context() as patch:
            patch.setattr(sockets, "start_relay", jobs.append)
            await client.do("start", request={"input": "hello"})
            [job] = await eventually(lambda: jobs)
        died = "UPDATE subscriptions SET holder = 'dead', renewed_at = now() - interval '1 min'"
        sql(stepwell.database_url, f"{died} WHERE tenant = %s", tenant)
        sockets.start_relay(job)
        sockets.start_relay(job)
        await client.until("run.finished")
        assert client.ids == list(range(1, len(client.ids) + 1))


async def test_unsubscribing_stops_one_runs_events(dial, api, holders):
    async with dial() as client:
        id, decision = await parked(client, holders)
        await client.do("unsubscribe", run=id)
        await client.do("decide", run=id, decision=decision)
        await follow(api, id)
        client.events.clear()
        other = await client.do("start", request={"input": "hello"})
        await client.until("run.finished")
        assert {event["run"] for event in client.events} == {other["id"]}


async def test_a_connection_follows_only_so_many_runs_of_all_tenants(url, api, owner, monkeypatch):
    monkeypatch.setattr(subscriptions, "MOST", 1)
    first, second = [(await run(it, "refund"))["id"] for it in (api, owner)]
    async with peer(url, OWNER) as client:
        for _ in range(2):  # The second replaces the first.
            await client.do("subscribe", run=first)
        assert (await client.ask("subscribe", run=second))["code"] == "too_many_subscriptions"
        started = await client.do("start", request={"input": "hello"})
        error = await client.answer()
        assert (error["id"], error["run"], error["status"]) == (None, started["id"], 409)
        await client.do("unsubscribe", run=first)
        await client.do("subscribe", run=second)


async def test_a_big_event_comes_in_parts(stepwell, dial, monkeypatch):
    monkeypatch.setattr("stepwell.models.parameters.DEFAULT_MAX_TOKENS", 40_000)
    stepwell.model.script(Say(text := '"\\😀é\n' * 9000 + "."))
    async with dial() as client:
        await client.do("start", request={"input": "much"})
        assert (await client.until("run.finished"))["output"] == text
        assert client.parts


async def test_a_start_is_made_once_for_its_key(dial, holders):
    start = {"request": {"input": "hello"}, "idempotency_key": "k", "subscribe": False}
    async with dial() as client:
        assert (await client.do("start", **start))["id"] == (await client.do("start", **start))[
            "id"
        ]
        assert holders() == []


async def test_a_client_that_takes_nothing_does_not_hold_the_run_up(
    stepwell, dial, api, monkeypatch
):
    send = stepwell.host.sockets.send

    async def stalling(id, text):
        await (asyncio.Event().wait() if '"event"' in text else send(id, text))

    monkeypatch.setattr(stepwell.host.sockets, "send", stalling)
    async with dial() as client:
        id = (await client.do("start", request={"input": "hello"}))["id"]
        assert (await follow(api, id))[-1]["data"]["status"] == "succeeded"


async def test_a_relay_that_fails_says_so(stepwell, dial, holders, monkeypatch):
    send = stepwell.host.sockets.send

    async def throttled(id, text):
        if '"event"' in text:
            raise Unavailable("Throttled.")
        await send(id, text)

    monkeypatch.setattr(stepwell.host.sockets, "send", throttled)
    async with dial() as client:
        id = (await client.do("start", request={"input": "hello"}))["id"]
        error = await client.answer()
        assert (error["id"], error["run"], error["status"]) == (None, id, 503)
        await eventually(lambda: holders() == [])


async def test_bad_messages_get_errors_and_the_connection_lives(dial, owner):
    theirs = await run(owner)
    deep = '{"id": 1, "type": "ping", "a": ' + "[" * 100 + "]" * 100 + "}"
    cases = [
        ("{", None, 400, "not JSON"),
        ("[" * 100_000, None, 400, "not JSON"),
        ("[]", None, 422, "JSON object"),
        (deep, 1, 400, "nested"),
        ({"id": [], "type": "ping"}, None, 422, "id:"),
        ({"id": "a", "type": "strat"}, "a", 422, "Did you mean 'start'?"),
        ({"id": "b", "type": "start", "request": {}}, "b", 422, "request.input: is required."),
        ({"id": "c", "type": "ping", "x": 1}, "c", 422, "x: unknown field."),
        ({"id": "d", "type": "subscribe", "run": "r", "after": 2**31}, "d", 422, "after:"),
        ({"id": "e", "type": "subscribe", "run": theirs["id"]}, "e", 404, "no run"),
        ({"id": "f", "type": "cancel", "run": "a\0\ud800"}, "f", 422, "run: must not contain"),
        ({"id": "g", "type": "cancel", "run": "r", "tenant": "default"}, "g", 403, "tenant:"),
    ]
    async with dial() as client:
        for message, id, status, detail in cases:
            await client.socket.send(message if isinstance(message, str) else json.dumps(message))
            error = await client.answer()
            assert (error["id"], error["status"], detail in error["detail"]) == (id, status, True)
        assert await client.do("ping") is None


@pytest.mark.parametrize(
    ("frame", "code"), [(b"{}", 1003), ("x" * (128 * 1024 + 1), 1009)], ids=["binary", "big"]
)
async def test_what_the_gateway_would_hang_up_on(dial, frame, code):
    async with dial() as client:
        with pytest.raises(ConnectionClosed):
            await client.socket.send(frame)
            await client.next()
        assert client.socket.close_code in (code, 1006)  # Unread data may turn it into a reset.


async def test_connecting_needs_a_key_and_never_in_the_url(url, api):
    key = api.headers["authorization"].removeprefix("Bearer ")
    refused = [await refusal(url), await refusal(url, "sw_0"), await refusal(f"{url}?token={key}")]
    assert refused == [401, 401, 401]


async def test_an_owner_follows_any_tenants_run(url, api):
    theirs = await run(api)
    async with peer(url, OWNER) as client:
        await client.do("subscribe", run=theirs["id"])
        assert (await client.until("run.finished"))["output"] == "said hello"


async def test_a_revoked_key_is_sent_no_more_events(url, api, holders):
    key = (await api.post("/v1/keys", json={"role": "member"})).json()
    async with peer(url, key["key"]) as client:
        id, decision = await parked(client, holders)
        await api.delete(f"/v1/keys/{key['id']}")
        await api.post(f"/v1/runs/{id}/decisions", json=decision)
        assert (await client.next())["code"] == "unauthorized"
        await client.socket.wait_closed()


async def test_a_token_is_its_users_until_it_expires(stepwell, url, api, tenant):
    token = (await api.post("/v1/tokens", json={"user": "ann"})).json()["token"]
    bobs = await run(api, user="bob")
    async with peer(f"{url}?token={token}") as client:
        assert (await client.do("start", request={"input": "hello"}))["user"] == "ann"
        assert (await client.ask("subscribe", run=bobs["id"]))["status"] == 404
        await client.until("run.finished")
        expire = "UPDATE browser_tokens SET expires_at = now() WHERE tenant = %s"
        sql(stepwell.database_url, expire, tenant)
        assert (await client.ask("start", request={"input": "hello"}))["status"] == 401
        await client.socket.wait_closed()


async def test_a_new_owners_key_ends_the_old_ones_connections(stepwell):
    database = stepwell.host.runtime.database
    old, new = (Connections(database, Keyring(database, [key])) for key in ("old", "new"))
    await old.open("s", CONFIGURED_OWNER)
    assert await old.caller_of("s") == CONFIGURED_OWNER
    with pytest.raises(Unauthorized):
        await new.caller_of("s")


async def test_a_paused_database_is_a_503_and_a_ping_does_not_need_it(dial, url, api, monkeypatch):
    resumed, connect = asyncio.Event(), Pool.take

    async def paused(pool):
        await resumed.wait()
        return await connect(pool)

    async with dial() as client:
        with monkeypatch.context() as patch:
            patch.setattr(dispatcher, "WAKING_SECONDS", 0.05)
            patch.setattr(Pool, "take", paused)
            assert await client.do("ping") is None
            error = await client.ask("start", request={"input": "hello"})
            assert (error["status"], error["code"]) == (503, "database_unavailable")
            assert await refusal(url, OWNER) == 503
        resumed.set()
    assert (await api.get("/v1/runs")).json()["items"] == []
