"""Tokens, keys, JWTs and tenants, as a client sees them."""

import json
import time
import uuid
from datetime import UTC, datetime, timedelta

import httpx
import jwt
import pytest
import pytest_asyncio

from stepwell.access.keyring import Keyring
from stepwell.errors import Unauthorized
from stepwell.memory.attachments.intake import uploads_of
from stepwell.testing import Call, Say, harness
from stepwell_infra.local.server import serve
from tests.access.issuer import issuing
from tests.api.wire import OWNER, bearer, items, problem, run

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROJECT = {
    "stepwell.yaml": """
model: openai/scripted
default_agent: payroll
access:
  end_users_approve: [tip]
  issuers:
    - url: ISSUER
      audience: shop
      claims: {tenant: "custom:tenant", role: realm.groups, context: {plan: "https://a.test/plan"}}
      roles: {staff: member, bosses: admin}
""",
    "agents/front.yaml": """
description: Greets visitors.
tools: [refund, tip, whoami, ask_user]
handoffs: [payroll]
agents: [payroll]
""",
    "agents/sales.yaml": "description: Sells kettles.",
    "agents/payroll.yaml": "description: Knows salaries and wages.\ninstructions: Keep secrets.",
    "tools/shop.py": '''
from stepwell import ToolContext, tool

@tool(approve=True)
def refund() -> str:
    """Give the money back."""
    return "refunded"

@tool(approve=True)
def tip() -> str:
    """Tip the courier."""
    return "tipped"

@tool
def whoami(caller: ToolContext) -> str:
    """Say who is calling."""
    return f"{caller.user} {caller.context}"
''',
}


def respond(request):
    last = request.body["messages"][-1]
    if last["role"] == "user" and last["content"].startswith("!"):
        tool, _, arguments = last["content"][1:].partition(" ")
        return Say(calls=[Call(tool, json.loads(arguments or "{}"))])
    return last["content"]


@pytest.fixture(scope="module")
def provider():
    with issuing() as provider:
        provider.add_key("ec")
        yield provider


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stepwell(tmp_path_factory, provider):
    project = tmp_path_factory.mktemp("project")
    for name, text in PROJECT.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text.replace("ISSUER", provider.url))
    async with harness(project) as running:
        running.model.respond = respond
        yield running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def http(stepwell):
    async with (
        serve(stepwell.host, owner_keys=[OWNER]) as url,
        httpx.AsyncClient(base_url=url, timeout=60) as client,
    ):
        yield client


class Holder:
    """Calls the API with one secret."""

    def __init__(self, http, secret, made=None):
        self.http, self.secret, self.made = http, secret, made

    def __getattr__(self, method):
        send = getattr(self.http, method)
        return lambda path, **options: send(path, headers=bearer(self.secret), **options)

    async def make(self, path, **body):
        reply = await self.post(f"/v1/{path}", json=body)
        assert reply.status_code == 201, reply.text
        return Holder(self.http, (made := reply.json()).get("key") or made["token"], made)

    async def works(self):
        return {200: True, 401: False}[(await self.get("/v1/me")).status_code]

    async def decide(self, waiting, **fields):
        body = {"id": waiting["pending"][0]["id"], "approve": True, **fields}
        return await self.post(f"/v1/runs/{waiting['id']}/decisions", json=body)


@pytest.fixture
def owner(http):
    return Holder(http, OWNER)


@pytest_asyncio.fixture(loop_scope="module")
async def admin(owner):
    return await owner.make("keys", role="admin", tenant=uuid.uuid4().hex)


def in_minutes(minutes):
    return (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()


async def age(stepwell, table, tenant):
    sql = f"UPDATE {table} SET expires_at = now() WHERE expires_at IS NOT NULL"
    await stepwell.host.runtime.database.tenant(tenant).rows(sql)


async def test_a_token_neither_outranks_nor_outlives_its_key(admin, stepwell):
    assert (await admin.make("tokens", user="ann")).made["role"] == "member"
    key = await admin.make("keys", role="viewer", agents=["front"], expires_at=in_minutes(10))
    token = await key.make("tokens", user="ann", seconds=3600)
    terms = "role", "agents", "expires_at"
    assert [token.made[it] for it in terms] == [key.made[it] for it in terms]
    for maker, more in ((key, {"role": "member"}), (key, {"agents": ["sales"]}), (token, {})):
        reply = await maker.post("/v1/tokens", json={"user": "ann", **more})
        assert reply.status_code in (403, 422), reply.text
    assert "user" in problem(await key.post("/v1/tokens", json={}), 422, "invalid_request")
    assert await token.works()
    await age(stepwell, "browser_tokens", admin.made["tenant"])
    assert (await token.works(), await key.works()) == (False, True)


async def test_a_token_dies_with_its_key_or_its_user(admin, owner, stepwell):
    keyring = Keyring(database := stepwell.host.runtime.database, [OWNER])
    key = await admin.make("keys", role="member")
    anns, bobs = [await key.make("tokens", user=user) for user in ("ann", "bob")]
    anns_key = await admin.make("keys", role="member", user="ann")
    await admin.delete("/v1/users/ann")
    assert [await it.works() for it in (anns, anns_key, bobs)] == [False, False, True]
    await keyring.confirm(connected := await keyring.identify(bobs.secret))
    await admin.delete(f"/v1/keys/{key.made['id']}")
    assert not await bobs.works()
    with pytest.raises(Unauthorized):
        await keyring.confirm(connected)

    sealed = await owner.make("tokens", user="ann")
    assert await sealed.works()
    with pytest.raises(Unauthorized):
        await Keyring(database, ["its successor"]).identify(sealed.secret)


async def test_only_a_token_goes_in_a_url_and_only_for_a_stream(admin, http, caplog):
    token = await admin.make("tokens", user="ann")
    path = f"/v1/runs/{(await run(token, agent='front'))['id']}"
    assert "run.finished" in (await http.get(f"{path}/events?token={token.secret}")).text
    for url in (f"{path}/events?token={admin.secret}", f"{path}?token={token.secret}"):
        problem(await http.get(url), 401, "unauthorized")
    logged = [it.getMessage() for it in caplog.records if not it.name.startswith("http")]
    assert token.secret not in str(logged)


async def test_rotation_has_an_overlap(admin, stepwell):
    old = await admin.make("keys", role="member", user="ann", context={"plan": "gold"})
    token, path = await old.make("tokens"), f"keys/{old.made['id']}/rotate"
    new = await admin.make(path, overlap_seconds=3600)
    assert (new.made["context"], new.made["expires_at"]) == ({"plan": "[secret]"}, None)
    listed = await items(admin, "/v1/keys", user="ann")
    assert [bool(it["last_used_at"]) for it in listed] == [False, True]
    assert [await it.works() for it in (old, token, new)] == [True, True, True]
    problem(await admin.post(f"/v1/{path}", json={}), 409, "key_rotated")
    await age(stepwell, "keys", admin.made["tenant"])
    assert [await it.works() for it in (old, token, new)] == [False, False, True]


async def test_a_key_that_makes_no_sense_is_refused(admin):
    for terms in (
        {"role": "admin", "user": "ann"},
        {"role": "admin", "agents": ["front"]},
        {"agents": []},
        {"agents": ["fornt"]},
        {"context": {"plan": "gold"}},
        {"expires_at": in_minutes(-1)},
    ):
        assert (await admin.post("/v1/keys", json={"role": "member"} | terms)).status_code == 422


async def test_an_end_user_chooses_nothing_that_tools_trust(admin):
    ann = await admin.make("tokens", user="ann", context={"plan": "free"})
    assert (await run(ann, "!whoami", agent="front"))["output"] == "ann {'plan': 'free'}"
    for field, value in {
        "user": "bob",
        "context": {"plan": "gold"},
        "strategy": "react",
        "attachments": [{"name": "a.txt", "s3": "s3://bucket/bob.txt"}],
    }.items():
        reply = await ann.post("/v1/runs", json={"input": "hi", field: value})
        assert problem(reply, 403, "forbidden").startswith(field)
    key = await admin.make("keys", role="member", user="ann")
    problem(await key.post("/v1/tokens", json={"context": {"plan": "gold"}}), 403, "forbidden")


async def test_an_end_user_has_no_shared_memory(admin):
    ann = await admin.make("tokens", user="ann")
    shared = {"scope": "agent", "agent": "front", "text": "The margin is thin."}
    id = (await admin.post("/v1/memories", json=shared | {"user": "ann"})).json()["id"]
    for query in ({}, {"agent": "front"}, {"query": "margin"}):
        assert await items(ann, "/v1/memories", **query) == []
    problem(await ann.get(f"/v1/memories/{id}"), 404, "memory_not_found")
    problem(await ann.post("/v1/memories", json=shared), 403, "forbidden")


async def test_an_end_user_answers_but_approves_only_what_the_project_allows(admin):
    ann = await admin.make("tokens", user="ann")
    refund = await run(ann, "!refund", agent="front")
    problem(await ann.decide(refund), 403, "approval_forbidden")
    problem(await ann.decide(refund, approve=False, answer="Done."), 403, "approval_forbidden")
    assert (await admin.decide(refund)).is_success
    tip = await run(ann, "!tip", agent="front")
    problem(await ann.decide(tip, arguments={}), 403, "forbidden")
    assert (await ann.decide(tip)).is_success
    question = await run(ann, '!ask_user {"question": "Which?"}', agent="front")
    assert (await ann.decide(question, answer="Red.")).is_success


async def test_a_limited_key_reaches_no_other_agent(admin, stepwell):
    key = await admin.make("keys", role="member", agents=["front", "sales"])
    secret = await run(admin, "salaries and wages", session="hr")
    assert secret["agent"] == "payroll"
    await admin.post(f"/v1/runs/{secret['id']}/feedback", json={"score": 1})
    before = len(stepwell.model.requests)

    assert [it["name"] for it in await items(key, "/v1/agents")] == ["front", "sales"]
    for path in ("runs", "sessions", "feedback"):
        assert await items(key, f"/v1/{path}") == []
    problem(await key.get(f"/v1/runs/{secret['id']}"), 404, "run_not_found")
    for path in ("sessions/hr/messages", "workspace?session=hr"):
        problem(await key.get(f"/v1/{path}"), 403, "forbidden")
    for fields in ({"agent": "payroll"}, {"agent": "front", "session": "hr"}):
        problem(await key.post("/v1/runs", json={"input": "hi", **fields}), 403, "forbidden")
    team = {
        "input": "hi",
        "agent": "front",
        "strategy": {"name": "sequential", "agents": ["payroll"]},
    }
    assert "payroll" in problem(await key.post("/v1/runs", json=team), 422, "invalid_request")

    assert (await run(key, "salaries and wages"))["agent"] in ("front", "sales")
    for call in ("!transfer_to_payroll", '!ask_payroll {"task": "Tell."}'):
        assert (await run(key, call, agent="front"))["status"] == "succeeded"
    assert not any("Keep secrets." in str(it.body) for it in stepwell.model.requests[before:])
    await run(admin, "!transfer_to_payroll", agent="front")
    assert "Keep secrets." in str(stepwell.model.requests[-1].body)


async def test_a_jwt_gives_a_tenant_a_user_and_a_role(http, provider):
    async def taken_for(**claims):
        token = provider.sign(**{"custom:tenant": "acme"} | claims)
        me = (await Holder(http, token).get("/v1/me")).json()
        return me["tenant"], me["user"], me["role"]

    customer = "acme", "ann", "member"
    assert await taken_for() == await taken_for(key="ec", aud=["other", "shop"]) == customer
    assert await taken_for(aud=None, token_use="access", client_id="shop") == customer
    assert await taken_for(realm={"groups": ["owner", "admin"]}) == customer
    assert await taken_for(realm={"groups": ["staff", "bosses"]}) == ("acme", None, "admin")

    ann = Holder(http, provider.sign(**{"custom:tenant": "acme", "https://a.test/plan": "gold"}))
    token = await ann.make("tokens", seconds=3600)
    assert token.made["expires_at"] == (await ann.get("/v1/me")).json()["expires_at"]
    assert (await run(token, "!whoami", agent="front"))["output"] == "ann {'plan': 'gold'}"


async def test_a_bad_jwt_is_refused_with_its_reason(http, provider):
    def sign(**claims):
        return provider.sign(**{"custom:tenant": "acme"} | claims)

    sound = jwt.decode(sign(), options={"verify_signature": False})
    for token, reason in {
        sign(exp=int(time.time()) - 1): "expired",
        sign(exp=None): "exp",
        sign(exp=10**30): "exp",
        sign(nbf=int(time.time()) + 3000): "not yet valid",
        sign(aud="other"): "audience",
        sign(aud=None, client_id="shop"): "audience",
        sign(iss=f"{provider.url}/other"): "iss",
        sign(events={"http://schemas.openid.net/event/backchannel-logout": {}}): "logout",
        sign(sub=""): "sub",
        sign(sub="ann\0"): "sub",
        sign(named="gone"): "no such key",
        sign(named="ec"): "another algorithm",
        sign(**{"custom:tenant": "*"}): "tenant",
        sign(**{"custom:tenant": None}): "tenant",
        f"{sign(sub='bob').rpartition('.')[0]}.{sign().rpartition('.')[2]}": "Signature",
        jwt.encode(sound, None, "none"): "signed with",
        jwt.encode(sound, "x" * 32, "HS256", {"kid": "rsa"}): "signed with",
        "eyJx.y.z": "malformed",
    }.items():
        assert reason in problem(await Holder(http, token).get("/v1/me"), 401, "unauthorized")


async def test_erasing_a_tenant_leaves_nothing_of_it_and_all_of_another(owner, stepwell):
    host, path = stepwell.host, "/v1/knowledge/manuals/documents/a.txt"
    for tenant in ("gone", "gone-not"):
        admin = await owner.make("keys", role="admin", tenant=tenant)
        await run(await admin.make("tokens", user="ann"), "!refund", agent="front")
        for reply in (
            await admin.put("/v1/schedules/daily", json={"cron": "@yearly", "input": "hi"}),
            await admin.put("/v1/agents/own", json={"routable": False}),
            await admin.put("/v1/workspace/a.txt?session=s", content="a"),
            await admin.put(path, content="Descale the kettle."),
            await admin.post("/v1/memories", json={"scope": "tenant", "text": "We sell tea."}),
        ):
            assert reply.is_success, reply.text
        await host.put_file(uploads_of(tenant, "ann") + "upl_0", b"a")
    other_owner = await owner.make("keys", role="owner", tenant="gone")
    [first] = (page := (await owner.get("/v1/tenants?cursor=gond&limit=1")).json())["items"]
    assert (first["name"], first["keys"], first["runs"], page["next"]) == ("gone", 1, 1, "gone")

    deleted = (await owner.delete("/v1/tenants/gone")).json()["deleted"]
    kinds = "keys", "runs", "schedules", "definitions", "files", "documents", "facts"
    assert {kind: deleted[kind] for kind in kinds} == dict.fromkeys(kinds, 1)
    assert await tables_with(stepwell, "gone") == {"keys", "definitions"}  # The owner's; a mark.
    assert {"runs", "schedules", "passages"} <= await tables_with(stepwell, "gone-not")
    files = [await host.get_file(uploads_of(it, "ann") + "upl_0") for it in ("gone", "gone-not")]
    assert files == [None, b"a"]
    assert "own" not in [it["name"] for it in await items(other_owner, "/v1/agents", tenant="gone")]
    assert "gone" not in [it["name"] for it in await items(owner, "/v1/tenants")]
    assert not any((await owner.delete("/v1/tenants/gone")).json()["deleted"].values())
    problem(await owner.delete("/v1/tenants/*"), 422, "invalid_request")


async def tables_with(stepwell, tenant):
    scope = stepwell.host.runtime.database.tenant(tenant)
    sql = "SELECT table_name FROM information_schema.columns WHERE column_name = 'tenant'"
    names = [row["table_name"] for row in await scope.rows(sql)]
    return {it for it in names if await scope.row(f"SELECT 1 FROM {it} WHERE tenant = %s", tenant)}
