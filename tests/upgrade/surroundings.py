"""The model and the outside servers, which are the same before the upgrade and after it."""

import json
import re
import socket
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from starlette.responses import Response

from stepwell.testing import Call, Say
from tests.observe import eventually
from tests.tools.auth.provider import Provider, serving

HERE = Path(__file__).parent
PROJECT, DUMP, RECORD = HERE / "project", HERE / "database.sql", HERE / "record.json"
OWNER_KEY = "the-owner-key-of-the-upgrade-test"
TOKEN_KEY = "the-token-key-of-the-upgrade-test"
OUTSIDE_PORT = 19583  # A stored login is bound to its API's address, so the port cannot vary.
SUMMARY = "The user has been walking in the hills."


def call(tool, **arguments):
    return [Call(tool, arguments)]


# The rounds of calls that the model makes for an input, before it answers with their results.
ROUNDS = {
    "Charge A1.": [call("charge", order="A1")],
    "List the goods.": [call("catalogue")],
    "Pass me to billing.": [call("transfer_to_billing"), call("charge", order="A2")],
    "Who am I?": [call("desk/whoami")],
    "Charge A4.": [call("charge", order="A4")],
    "Charge A3 and fail.": [call("charge", order="A3")],
    "Charge and refund B1.": [call("charge", order="B1"), call("refund", order="B1")],
    "Ask me.": [call("charge", order="B2"), call("ask_user", question="Which colour?")],
    "Find me.": [call("charge", order="B3"), call("locate")],
    "Have billing do it.": [call("ask_billing", task="Charge and refund B4.")],
    "Charge and refund B4.": [call("charge", order="B4"), call("refund", order="B4")],
    "Charge and refund B5.": [call("charge", order="B5"), call("refund", order="B5")],
    "Refund B6 at random.": [call("refund", order="B6")],
    "Refund my kettle, B7.": [call("refund", order="B7")],
    "Have billing take over B8.": [call("transfer_to_billing"), call("refund", order="B8")],
    "Nap.": [call("charge", order="C1"), call("sleep", seconds=300)],
    "Charge C2 and think.": [call("charge", order="C2")],
    "Charge C3 next.": [call("charge", order="C3")],
    "Charge C4 when there is room.": [call("charge", order="C4")],
    "Charge slowly.": [call("charge", order="SLOW")],
    "Reserve slowly.": [call("reserve", order="SLOW")],
    **{f"Charge item {n}.": [call("charge", order=f"item-{n}")] for n in range(1, 7)},
}


def respond(request):
    if request.instructions.startswith("List the lasting facts"):
        return Say(json.dumps({"facts": re.findall(r"I (?:keep|play) \w+\.", request.prompt)}))
    if request.instructions.startswith("Each numbered line has an old fact"):
        numbers = re.findall(r"(?m)^(\d+)\. Old:", request.prompt)
        return Say(json.dumps(dict.fromkeys(numbers, "compatible")))
    if "summary" in request.instructions.partition("\n")[0].lower():
        return Say(SUMMARY)
    rounds = next((ROUNDS[text] for text in ROUNDS if text in request.prompt), [])
    if request.tools and request.turn < len(rounds):
        return Say("One moment. ", calls=rounds[request.turn])
    return Say("Done: " + "; ".join(result[:120] for result in request.results))


class Outside(Provider):
    """An OAuth provider with its API, and a receiver of webhooks."""

    def __init__(self, url):
        super().__init__(url)
        self.hooks = []
        self.hook_status = 200

    async def on_hook(self, request):
        self.hooks.append((await request.body(), dict(request.headers)))
        return Response(status_code=self.hook_status)


def listen():
    """Return None while another run of these tests has the port."""
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", OUTSIDE_PORT))


@asynccontextmanager
async def outside_server():
    with await eventually(listen, seconds=600) as listener:
        outside = Outside(f"http://127.0.0.1:{OUTSIDE_PORT}")
        async with serving(outside, listener):
            yield outside


def environment(model, outside, ledger):
    return {
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "none",
        "OUTSIDE_URL": outside.url,
        "SHOP_LEDGER": str(ledger.path),
    }


async def read_events(api, run, count=None):
    """Return a run's first `count` events, or all of them once it has finished."""
    events = []
    async with api.stream("GET", f"/v1/runs/{run}/events") as reply:
        async for line in reply.raise_for_status().aiter_lines():
            if line.startswith("event: "):
                kind = line.removeprefix("event: ")
            elif line.startswith("data: "):
                events.append({"type": kind, "data": json.loads(line.removeprefix("data: "))})
                if len(events) == count:
                    break
    return events
