"""What a WebSocket's client can count on, whichever host is behind it."""

import threading

import pytest
from websockets.exceptions import InvalidStatus

from stepwell.testing import Call, Say
from tests.scenarios.following import PATIENCE, api
from tests.sockets.wire import peer


async def test_a_socket_parks_wakes_and_resumes_on_another(host, script, ledger):
    go_on, story = threading.Event(), '"Sent"\n' * 4000 + "Done."
    wiring = script(Say(calls=[Call("wire", {"amount": 5})]), Say(story, chunks=5, hold=go_on))
    url = host.reachable(api(host, "GET", "/v1/socket")["url"])
    token = api(host, "POST", "/v1/tokens", json={"user": "ann", "context": ledger.context})

    async with peer(f"{url}?token={token['token']}", patience=PATIENCE) as first:
        run = await first.do("start", request={"input": wiring.prompt})
        await first.until("run.waiting")
        decision = {"id": (await first.until("decision.requested"))["id"], "approve": True}
        await first.do("decide", run=run["id"], decision=decision)
        await first.until("text.delta")
    async with peer(url, host.key, PATIENCE) as second:
        await second.do("subscribe", run=run["id"], after=first.ids[-1])
        go_on.set()
        assert (await second.until("run.finished"))["output"] == story

    assert first.ids + second.ids == list(range(1, second.ids[-1] + 1))
    assert second.parts and ledger.effects == ["wire 5"]


async def test_a_socket_ends_with_its_key(host):
    url = host.reachable(api(host, "GET", "/v1/socket")["url"])
    key = api(host, "POST", "/v1/keys", json={"role": "member"})
    async with peer(url, key["key"], PATIENCE) as client:
        api(host, "DELETE", f"/v1/keys/{key['id']}")
        assert (await client.ask("cancel", run="any"))["status"] == 401
        await client.socket.wait_closed()
    with pytest.raises(InvalidStatus):
        async with peer(url, key["key"], PATIENCE):
            pass
