import asyncio
import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import pytest_asyncio

from stepwell.testing import Call, Fail, Say, harness
from tests.api.wire import follow, items, problem, run, text_of
from tests.observe import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

AGENT = "model: openai/scripted\ntools: [pay, refund, hang, hang_safely, ask_user]\n"
TOOLS = '''
import asyncio
import os
from pathlib import Path

from stepwell import ToolContext, tool

def note(caller):
    with open(caller.context["ledger"], "a") as ledger:
        print(caller.idempotency_key, file=ledger)

async def until_let_go(caller):
    note(caller)
    while not Path(caller.context["ledger"] + ".go").exists():
        await asyncio.sleep(0.02)
    if Path(caller.context["ledger"]).read_text().count(caller.idempotency_key) == 1:
        os._exit(1)
    return "over"

@tool
def pay(caller: ToolContext) -> str:
    """Pay."""
    note(caller)
    return "paid"

@tool(approve=True)
def refund(caller: ToolContext) -> str:
    """Refund."""
    note(caller)
    return "refunded"

@tool
async def hang(caller: ToolContext) -> str:
    """Take long, and die the first time."""
    return await until_let_go(caller)

@tool(idempotent=True)
async def hang_safely(caller: ToolContext) -> str:
    """Take long."""
    return await until_let_go(caller)
'''


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stepwell(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for name, text in {"agents/support.yaml": AGENT, "tools/shop.py": TOOLS}.items():
        (project / name).parent.mkdir()
        (project / name).write_text(text)
    async with harness(project) as running:
        running.project = project
        yield running


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path


def keys(ledger):
    return ledger.read_text().split()


def calling(*tools, text=""):
    return Say(text, calls=[Call(tool) for tool in tools])


async def start(api, ledger, **fields):
    return await run(api, "go", context={"ledger": str(ledger)}, session="s", **fields)


async def repeat(api, source, how="retry", until="run.finished", **options):
    reply = await api.post(f"/v1/runs/{source['id']}/{how}", **options)
    assert reply.status_code == 202, reply.text
    events = await follow(api, reply.json()["id"], until=until)
    return (await api.get(f"/v1/runs/{reply.json()['id']}")).json(), events


async def test_a_retry_pays_for_nothing_twice_and_sees_what_its_source_saw(stepwell, api, ledger):
    model = stepwell.model
    model.script("earlier", calling("pay", text="Paying."), Fail(401), "later")
    await start(api, ledger)
    file = {"name": "a.txt", "data": base64.b64encode(b"an invoice").decode()}
    failed = await start(api, ledger, attachments=[file])
    refused = model.requests[-1].body["messages"]
    await start(api, ledger)

    model.script("Done.")
    key = {"headers": {"Idempotency-Key": "once"}}
    retry, events = await repeat(api, failed, **key)
    assert (retry["retry_of"], retry["output"], len(keys(ledger))) == (failed["id"], "Done.", 1)
    assert model.requests[-1].body["messages"] == refused and "an invoice" in str(refused)
    assert retry["usage"]["input_tokens"] == 100
    assert [it["event"] for it in events if it["event"] not in ("text.delta", ":")] == [
        *("run.started", "text.done", "tool.called", "tool.result", "text.done", "run.finished")
    ]
    assert text_of(events) == "Paying.Done."
    path = f"/v1/runs/{retry['id']}"
    assert (
        await api.get(f"{path}/attachments/{retry['attachments'][0]['id']}")
    ).text == "an invoice"
    spans = (await api.get(f"{path}/trace")).json()["spans"]
    assert [it["type"] for it in spans if it["type"] != "wait"] == ["run", "model"]
    theirs = (await api.get(f"/v1/runs/{failed['id']}/trace")).json()
    assert spans[0]["links"] == [
        {"trace_id": theirs["trace_id"], "span_id": theirs["spans"][0]["id"]}
    ]

    assert (await repeat(api, failed, **key))[0]["id"] == retry["id"]
    assert retry["id"] in problem(
        await api.post(f"/v1/runs/{failed['id']}/retry"), 409, "already_retried"
    )
    problem(await api.post(f"{path}/retry"), 409, "not_repeatable")
    problem(await api.post(f"{path}/fork", json={"step": 1}, **key), 409, "idempotency_conflict")
    model.script("next")
    await start(api, ledger)
    assert str(model.requests[-1].body["messages"]).count("'paid'") == 1


async def test_a_call_that_was_cut_short_is_repeated_only_if_that_is_safe(stepwell, api, ledger):
    stepwell.model.script(calling("hang", "hang_safely"))
    source = await start(api, ledger, wait=False)
    await eventually(lambda: len(keys(ledger)) == 2)
    await api.post(f"/v1/runs/{source['id']}/cancel")
    Path(f"{ledger}.go").touch()
    stepwell.model.script("Checked.")
    await repeat(api, source)
    unsafe, safe = stepwell.model.requests[-1].results
    assert ("outcome of this call is unknown" in unsafe, safe) == (True, "over")
    assert (len(keys(ledger)), len(set(keys(ledger)))) == (3, 2)


async def test_a_call_that_has_not_run_is_approved_anew_and_a_fork_has_new_keys(
    stepwell, api, ledger
):
    async def approve(waiting):
        stepwell.model.script("Refunded.")
        decision = {"id": waiting["pending"][0]["id"], "approve": True}
        await api.post(f"/v1/runs/{waiting['id']}/decisions", json=decision)
        await follow(api, waiting["id"])

    stepwell.model.script(calling("pay"), calling("refund"))
    source = await start(api, ledger)
    await api.post(f"/v1/runs/{source['id']}/cancel")
    retry, _ = await repeat(api, source, until="run.waiting")
    assert (retry["pending"][0]["kind"], len(keys(ledger))) == ("approval", 1)
    await approve(retry)

    steps = await items(api, f"/v1/runs/{retry['id']}/steps")
    assert [(it["name"], it["copied"]) for it in steps if it["kind"] == "tool"] == [
        ("pay", True),
        ("refund", False),
    ]
    at = {"step": steps[-2]["step"]}
    fork, _ = await repeat(api, retry, "fork", until="run.waiting", json=at)
    assert (fork["fork_of"], fork["usage"]["input_tokens"], len(keys(ledger))) == (
        retry["id"],
        0,
        2,
    )
    await approve(fork)
    assert len(set(keys(ledger))) == 3
    problem(await api.post(f"/v1/runs/{fork['id']}/fork", json={"step": 99}), 422, "unknown_step")


async def test_a_retry_takes_a_raised_limit_and_new_instructions_only_if_asked(
    stepwell, api, ledger
):
    async def deploy(more):
        (stepwell.project / "agents/support.yaml").write_text(AGENT + more)
        await stepwell.host.reload()

    await deploy("limits: {steps: 1}")
    stepwell.model.script(calling("pay"))
    failed = await start(api, ledger)
    assert failed["error"]["code"] == "step_limit"
    await deploy("instructions: Be brief.")
    stepwell.model.script("Done.", "Brief.")
    misfit, _ = await repeat(api, failed, params={"latest": True})
    assert misfit["error"]["code"] == "strategy_changed"
    retry, events = await repeat(api, misfit)
    assert [it["event"] for it in events].count("tool.result") == 1
    assert (retry["output"], len(keys(ledger))) == ("Done.", 1)
    assert "Be brief." not in str(stepwell.model.requests[-1].body)
    await repeat(api, retry, "fork", json={"step": 1}, params={"latest": True})
    assert "Be brief." in str(stepwell.model.requests[-1].body)


async def test_the_commands_list_steps_retry_and_fork(stepwell, api, ledger, tmp_path):
    key = api.headers["authorization"].removeprefix("Bearer ")
    env = os.environ | {"STEPWELL_URL": str(api.base_url), "STEPWELL_API_KEY": key}

    async def runs(*words):
        command = [sys.executable, "-m", "stepwell_infra.cli", "runs", *words]
        options = {"env": env, "cwd": tmp_path, "text": True, "stdin": subprocess.DEVNULL}
        return await asyncio.to_thread(subprocess.check_output, command, **options)

    stepwell.model.script(calling("pay"), Fail(401), "Retried.", "Forked.")
    failed = await start(api, ledger)
    step, *_, note = (await runs("steps", failed["id"])).splitlines()[-1].split()
    assert note == "failed"
    assert await runs("retry", failed["id"]) == "Retried.\n"
    fork = json.loads(await runs("fork", failed["id"], step, "--json"))
    assert (fork["fork_of"], fork["output"], len(keys(ledger))) == (failed["id"], "Forked.", 1)


async def test_newer_definitions_check_the_input_and_take_no_answer_for_an_approval(stepwell, api):
    async def deploy(more):
        (stepwell.project / "agents/support.yaml").write_text(AGENT + more)
        await stepwell.host.reload()

    await deploy("")
    stepwell.model.script("Noted.", Say(calls=[Call("ask_user", {"question": "Which?"})]))
    careless, asking = await run(api, "I am ann@shop.example"), await run(api)
    with pytest.MonkeyPatch.context() as patch:  # It is cancelled before it can use its answer.
        patch.setattr(stepwell.host.executions, "launch", lambda ticket, routed: None)
        answer = {"id": asking["pending"][0]["id"], "approve": True, "answer": "That."}
        assert (await api.post(f"/v1/runs/{asking['id']}/decisions", json=answer)).is_success
        await api.post(f"/v1/runs/{asking['id']}/cancel")

    await deploy("guardrails: [personal_data]\napprove: [ask_user]")
    latest = {"params": {"latest": True}}
    stepwell.model.script("Noted.")
    fork, _ = await repeat(api, careless, "fork", json={"step": 1}, **latest)
    assert (fork["input"], stepwell.model.requests[-1].prompt) == ("I am [email]",) * 2
    retry, _ = await repeat(api, asking, until="run.waiting", **latest)
    assert retry["pending"][0]["kind"] == "approval"
    await deploy("")
