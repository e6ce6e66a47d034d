"""No request, however odd, is answered with a 5xx. Nothing that one names can be reached."""

import asyncio
import json
import random
import re
import socket
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import product
from urllib.parse import quote

import httpx
import pytest
import pytest_asyncio
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from stepwell.tools.http import exchange, guard
from tests.api.routes import World, every_route
from tests.api.wire import OWNER, bearer

pytestmark = [
    pytest.mark.interop,
    pytest.mark.timeout(900),
    pytest.mark.filterwarnings("ignore:Do not use the `random` module"),  # The server's threads do.
    pytest.mark.asyncio(loop_scope="module"),
]

EXAMPLES = 10  # For each operation, of valid requests and of invalid ones.
LONG = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz0123456789", k=9000))
TIMES = ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"]
AWKWARD_TEXT = ["", " ", LONG, "9" * 30, "-1", "nan", "%s\\", "é\n", *TIMES]
AWKWARD_JSON = [*AWKWARD_TEXT, "\0", "\ud800", None, True, -1, 10**30, 1e308, [], [None], {"": {}}]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sealed(stepwell, owner):
    """URLs, S3 and Lambda all fail here. Behind that, only the API and the model take a call."""
    ours = {("127.0.0.1", httpx.URL(url).port) for url in (owner.base_url, stepwell.model.url)}
    connect, look_up, escapes = socket.socket.connect, socket.getaddrinfo, []

    def check(address):
        if address not in ours:
            escapes.append(address)
            raise ConnectionRefusedError

    def unreachable(request):
        raise httpx.ConnectError("there is no network")

    async def unknown(name):
        raise socket.gaierror

    async def nothing(*_):
        return None

    async def no_objects(*_):
        return []

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda it, to: check(to) or connect(it, to))
        patch.setattr(socket, "getaddrinfo", lambda *a, **k: check(a[:2]) or look_up(*a, **k))
        patch.setattr(guard, "resolve", unknown)
        patch.setattr(exchange, "connector", lambda: httpx.MockTransport(unreachable))
        patch.setattr(stepwell.host, "get_s3", nothing)
        patch.setattr(stepwell.host, "invoke_function", nothing)
        patch.setattr(stepwell.host, "list_s3", no_objects)
        yield
        await stepwell.host.executions.close()  # Or a delivery could outlast the seal.
    assert escapes == []


@pytest_asyncio.fixture(loop_scope="module")
async def routes(sealed, api, tenant, stepwell, tune):
    tune(wait_seconds=10, stream_seconds=1, parked_stream_seconds=0.1, heartbeat_seconds=0.2)
    return await every_route(World(api, tenant, stepwell))


class Replies:
    def __init__(self, stepwell):
        self._log = stepwell.host.data / "host.log"
        self.tried, self._taken, self._failures = Counter(), set(), {}

    def note(self, line, status, request):
        self.tried[line] += 1
        if status < 300:
            self._taken.add(line)
        elif status >= 500:
            shown = repr(request).replace(LONG, "LONG")[:600]
            self._failures.setdefault(line, f"{status} {shown}\n{self._log.read_text()[-900:]}")

    def check(self):
        """Most routes must have taken something, or the requests never got far enough to tell."""
        print(f"{self.tried.total()} requests to {len(self.tried)} routes; {len(self._taken)} took")
        assert not self._failures, "\n\n".join(map(": ".join, self._failures.items()))
        assert len(self._taken) > len(self.tried) / 3


def fuzz(operation, good, tenant, send):
    """Half of the valid requests are aimed at things that exist, or few would get past a 404."""
    from schemathesis import GenerationMode

    def aimed(case):
        case.path_parameters = {**(case.path_parameters or {}), **good.at}
        case.query = {**(case.query or {}), **good.query}
        return case

    for mode in GenerationMode:

        @settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=EXAMPLES,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(mode), st.booleans())
        def one(case, astray):
            case = case if astray or not good else aimed(case)
            case.query = {**(case.query or {}), "tenant": tenant}
            if isinstance(case.body, dict) and not astray:
                case.body.pop("tenant", None)
            send(case)

        with suppress(*cannot_generate()):
            one()


def cannot_generate():
    """An operation that takes nothing has no invalid requests."""
    from hypothesis.errors import Unsatisfiable
    from schemathesis.core.control import SkipTest

    return SkipTest, Unsatisfiable


async def test_schemathesis_finds_no_5xx(owner, tenant, routes, stepwell):
    import requests
    import schemathesis

    schema = schemathesis.openapi.from_dict((await owner.get("/openapi.json")).json())
    operations = [it.ok() for it in schema.get_all_operations()]
    operations.sort(key=lambda it: it.method.upper() == "DELETE")
    good, replies = {it.line: it for it in routes}, Replies(stepwell)

    def send(case):
        sent = case.as_transport_kwargs(str(owner.base_url), bearer(OWNER))
        reply = session.request(**sent, timeout=60, allow_redirects=False)
        replies.note(case.operation.label, reply.status_code, sent)

    with requests.Session() as session:
        session.trust_env = False
        for operation in operations:
            await asyncio.to_thread(fuzz, operation, good.get(operation.label), tenant, send)
    replies.check()
    assert len(replies.tried) == len(operations)


def spoiled(value, awkward):
    """Copies of a JSON value, each with one part replaced."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: it} for it in [*awkward, *spoiled(part, awkward)])
    elif isinstance(value, list) and value:
        yield from ([it, *value[1:]] for it in [*awkward, *spoiled(value[0], awkward)])


def fields_of(line, document):
    """The names that an operation takes in its query, and in its body."""
    method, path = line.split()
    operation = document["paths"].get(path, {}).get(method.lower(), {})
    query = [it["name"] for it in operation.get("parameters", ()) if it["in"] == "query"]
    shape = re.search(r"schemas/([\w-]+)", json.dumps(operation.get("requestBody")))
    return query, document["components"]["schemas"][shape[1]].get("properties", ()) if shape else ()


def variants(route, query, body):
    for at in spoiled(route.at, [quote(text, safe="") for text in AWKWARD_TEXT]):
        yield replace(route, at=at)
    for name, text in product([it for it in query if it != "tenant"], AWKWARD_TEXT):
        yield replace(route, query=route.query | {name: text})
    for whole in spoiled(route.json, AWKWARD_JSON):
        yield replace(route, json=whole)
    given = route.json or {}
    for name, value in product([it for it in body if it not in [*given, "tenant"]], AWKWARD_JSON):
        yield replace(route, json=given | {name: value})


async def test_one_awkward_value_in_a_good_request_gives_no_5xx(owner, tenant, routes, stepwell):
    """This has the longest values, and reaches MCP and A2A, which the OpenAPI document lacks."""
    document, replies = (await owner.get("/openapi.json")).json(), Replies(stepwell)
    keyed = [it for it in routes if it.role and "/local/" not in it.line]
    for route in sorted(keyed, key=lambda it: it.line.startswith("DELETE")):
        for it in variants(route, *fields_of(route.line, document)):
            reply = await owner.request(
                it.request["method"],
                it.request["url"],
                content=None if it.json is None else json.dumps(it.json),
                params=it.query | {"tenant": tenant},
                headers={"Content-Type": "application/json", **it.headers},
            )
            hidden = "Stepwell failed" in reply.text
            replies.note(route.line, 500 if hidden else reply.status_code, it)
    replies.check()
