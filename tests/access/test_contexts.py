"""A context's values reach the project's code, and no table, reply or model."""

import base64
import json
from secrets import token_hex

import httpx
import pytest
import pytest_asyncio

from stepwell.access import contexts
from stepwell.errors import RunError
from stepwell.testing import Call, Say, harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER, bearer
from tests.guardrails.tables import tables_holding
from tests.observe import eventually, sql
from tests.project.folders import write

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOOLS = '''
from stepwell import ToolContext, tool

@tool
def peek(caller: ToolContext) -> str:
    """Repeats the token, and spells the other value backwards."""
    return f"{caller.context['token']} {caller.context['crm'][::-1]}"
'''
GUARDRAIL = """
from stepwell import guardrail

@guardrail
def signed(check):
    assert check.context["crm"].startswith("c-")
"""
STRATEGY = """
from stepwell import strategy

@strategy
async def backwards(run, task):
    return run.context["crm"][::-1]
"""
FILES = {
    "stepwell.yaml": "model: openai/scripted\nguardrails: [signed]",
    "agents/a.yaml": "tools: [peek]",
    "tools/peek.py": TOOLS,
    "guardrails/signed.py": GUARDRAIL,
    "strategies/backwards.py": STRATEGY,
}
CONTEXT = {"token": f"t-{token_hex(8)}", "crm": f"c-{token_hex(8)}"}
SEEN = f"[secret] {CONTEXT['crm'][::-1]}"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory):
    async with (
        harness(write(tmp_path_factory.mktemp("project"), FILES)) as lab,
        serve(lab.host, owner_keys=[OWNER]) as url,
        httpx.AsyncClient(base_url=url, headers=bearer(OWNER), timeout=60, trust_env=False) as api,
    ):
        lab.model.respond = lambda it: it.results[0] if it.results else Say(calls=[Call("peek")])
        yield lab, api


async def test_a_context_from_any_source_reaches_the_tool_and_is_never_readable(served):
    lab, api = served
    replies = []

    async def send(method, path, body=None, **options):
        replies.append((await api.request(method, path, json=body, **options)).raise_for_status())
        return replies[-1].json()

    await send("POST", "/v1/runs", {"input": "Go", "context": CONTEXT})
    ann = {"user": "ann", "context": CONTEXT}
    token = await send("POST", "/v1/tokens", ann)
    key = await send("POST", "/v1/keys", ann | {"role": "member"})
    assert key["context"] == {"token": "[secret]", "crm": "[secret]"}
    rotated = await send("POST", f"/v1/keys/{key['id']}/rotate", {})
    for secret in (token["token"], rotated["key"]):
        await send("POST", "/v1/runs", {"input": "Go"}, headers=bearer(secret))

    item = {"input": "Go", "context": {"token": CONTEXT["token"]}}
    shared = {"context": {"crm": CONTEXT["crm"]}}
    await send("POST", "/v1/batches", shared | {"items": [item]})
    table = {"name": "rows.jsonl", "data": base64.b64encode(json.dumps(item).encode()).decode()}
    batch = await send("POST", "/v1/batches", shared | {"source": {"table": table}})

    schedule = {"input": "Go", "cron": "0 9 * * *"}
    shown = await send("PUT", "/v1/schedules/daily", schedule | {"context": CONTEXT})
    await send("PUT", "/v1/schedules/daily", schedule | {"context": shown["context"]})
    await send("POST", "/v1/schedules/daily/run")

    ended = "SELECT output FROM runs WHERE turn IS NOT NULL"
    await eventually(lambda: len(sql(lab.database_url, ended)) == 6)
    assert [run["output"] for run in sql(lab.database_url, ended)] == [SEEN] * 6
    for path in ("/v1/keys", "/v1/schedules", "/v1/runs", f"/v1/batches/{batch['id']}/items"):
        await send("GET", path)
    assert not [it.url for it in replies if any(value in it.text for value in CONTEXT.values())]
    assert tables_holding(lab.database_url, *CONTEXT.values()) == set()


async def test_a_strategy_reads_the_context(served):
    run = await served[0].run("Go", strategy="backwards", context=CONTEXT)
    assert run.output == CONTEXT["crm"][::-1]


async def test_a_run_whose_context_was_stored_in_the_clear_still_works(served, monkeypatch):
    async def unchanged(host, tenant, context):
        return context

    monkeypatch.setattr(contexts, "seal", unchanged)
    context = {"token": "t-0123456789", "crm": "c-1"}
    assert (await served[0].run("Go", context=context)).output == "[secret] 1-c"


async def test_a_value_opens_only_under_its_own_name_and_tenant(served):
    lab, _ = served
    context = {"a": None, "b": {"c": [1.5, "é"]}, "d": "", "ee": "x", "f": "xy"}
    sealed = await contexts.seal(lab.host, "acme", context)
    assert await contexts.unseal(lab.host, "acme", sealed) == context
    changed = sealed["b"][:60] + ("B" if sealed["b"][60] == "A" else "A") + sealed["b"][61:]
    for tenant, moved in [
        ("other", sealed),
        ("acme", {"a": sealed["b"]}),
        ("acme", {"b": changed}),
    ]:
        with pytest.raises(RunError, match="can't be decrypted"):
            await contexts.unseal(lab.host, tenant, moved)

    run = await lab.run("Go", context=CONTEXT | {"a": sealed["a"]})
    assert run.status == "failed" and "context.a can't be decrypted" in run.error.message
