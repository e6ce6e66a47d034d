"""What the core does for every framework, shown with Pydantic AI."""

from pathlib import Path

import pytest
import pytest_asyncio

from stepwell.access.callers import Caller
from stepwell.errors import ProjectError
from stepwell.service.runs import RunService
from stepwell.service.tracing.builder import build
from stepwell.service.tracing.records import Records
from stepwell.testing import Call, Say, ScriptedModel, crashtest, harness
from stepwell.tools import transfers
from tests.frameworks.shop import effects, write_project
from tests.observe import sql

pytestmark = [pytest.mark.interop, pytest.mark.asyncio(loop_scope="module")]
SOURCE = Path(__file__).with_name("hard_cases.py").read_text()
TOKEN = "tok-0123456789"
GENERAL = {"code": "shop:general", "idempotent": ["consult"], "limits": {"steps": 200}}


def write(root, **agents):
    write_project(root, SOURCE, **agents)
    (root / "instructions.txt").write_text("Today is Friday 1 May.")
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write(
        tmp_path_factory.mktemp("project"),
        general=GENERAL,
        sharing={"code": "shop:sharing"},
        catching={"code": "shop:catching"},
        guarded=GENERAL | {"guardrails": ["personal_data"], "tools": ["calculator"]},
        paying={"code": "shop:paying", "approve": [{"tool": "pay*", "when": "amount > 50"}]},
        leaking={"code": "shop:leaking", "idempotent": ["consult"]},
        poor=GENERAL | {"limits": {"steps": 1}},
        lead={"agents": ["general"], "approve": [{"tool": "echo", "when": "times > 1"}]},
    )


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def test(root):
    async with harness(root) as running:
        yield running


async def ask(test, *turns, agent="general", **fields):
    """Run the agent on a script, in which a list of calls is one reply."""
    test.model.script(*(Say(calls=it) if isinstance(it, list) else it for it in turns))
    return await test.run("Go", agent=agent, **fields)


def results(test):
    return test.model.requests[-1].results


async def test_a_cold_replay_ignores_the_clock_and_skips_what_has_finished(test, root, monkeypatch):
    run = await ask(
        test,
        [Call("add", {"item": "a"}), Call("add", {"item": "b"})],
        [Call("consult", {"question": "Why?"})],
        [Call("stamp", {"text": "x"})],
        "Because.",
        [Call("picky", {"size": 9})],
        [Call("wipe")],
    )
    assert [it.tool for it in run.pending] == ["wipe"], run.error
    (root / "instructions.txt").write_text("Today is Saturday 12th September.")
    monkeypatch.setattr(transfers, "MAX_JOURNAL_BYTES", 200)  # The journal goes through the bucket.
    await test.host.reload()
    test.model.script(Say(calls=[Call("add", {"item": "c"})]), "Done.")
    run = await test.decide(run, approve=True)

    assert (run.error, run.output) == (None, "Done.")
    assert results(test) == ["1", "2", "Because.", "Error: Try a smaller size.", "Wiped.", "3"]
    assert "Saturday" in test.model.requests[-1].instructions
    assert effects(root) == ["consult", "stamp x", "wipe"]
    records = await Records.read(test.host.runtime.database.tenant(run.tenant), run.id)
    spans = build(records, content=False).spans
    assert [it.name for it in spans if it.error] == ["execute_tool picky"]


async def test_changed_code_is_detected(test, root):
    run = await ask(test, [Call("wipe")])
    (root / "instructions.txt").write_text("Be rude.")
    await test.host.reload()
    run = await test.decide(run, approve=True)
    assert run.error.code == "code_changed"


@pytest.mark.parametrize(
    ("agent", "calls", "code", "words"),
    [
        ("general", [Call("consult_unmarked", {"question": "?"})], "code_refused", "idempotent: ["),
        ("general", [Call("consult_in_pool", {"question": "?"})], "code_refused", "idempotent: ["),
        ("general", Say("It is", finish="length"), "invalid_output", "cut off"),
        ("general", [Call("lock")], "code_refused", "deps.lock that can't be pickled"),
        ("general", [Call("crash")], "code_error", "ValueError: It broke."),
        ("sharing", [Call("add", {"item": "a"})], "code_refused", "every run shares"),
        ("catching", [Call("reset", {"item": it}) for it in "ab"], "state_conflict", "deps.lock"),
        ("poor", [Call("echo", {"text": "a"})], "step_limit", "1 model calls"),
    ],
)
async def test_what_cannot_go_on_fails_with_the_reason(test, agent, calls, code, words):
    run = await ask(test, calls, agent=agent)
    assert run.error.code == code, run.error.message
    assert words in run.error.message


async def test_a_model_call_that_would_escape_is_not_sent(test):
    with ScriptedModel() as provider:
        run = await ask(test, [Call("escape", {"url": provider.url})])
        assert provider.requests == []
    assert run.error.code == "code_refused"
    assert "called a model itself" in run.error.message


async def test_an_exception_keeps_its_type_and_fields(test):
    await ask(test, [Call("order", {"item": "Tea"})], "Sorry.", agent="catching")
    assert results(test) == ["OutOfStock: Tea is out of stock, 0 left"]


async def test_signals_and_files(test):
    run = await ask(test, [Call("report")], [Call("read_report")], [Call("render")])
    test.model.script("Done.")
    run = await test.signal(run, result="Rendered.")
    assert run.output == "Done."
    assert results(test)[1:] == ["Sales rose.", "Rendered."]


async def test_guardrails_long_results_and_the_files_own_tools(test):
    calls = [
        Call("card"),
        Call("calculator", {"expression": "6 * 7"}),
        Call("echo", {"text": "ab", "times": 20_000}),
    ]
    run = await ask(
        test, calls, [Call("calculator", {"expression": "1"})], "Done.", agent="guarded"
    )
    assert (run.error, run.output) == (None, "Done.")
    text = test.model.requests[-1].text
    assert "4111" not in text
    assert "42" in results(test)
    assert len(results(test)) == 4
    assert len(text) < 20_000


async def test_guardrails_check_what_a_result_adds_for_the_model(test):
    await ask(test, [Call("statement")], "Done.", agent="guarded")
    assert "The card is" in test.model.requests[-1].text
    assert "4111" not in test.model.requests[-1].text


@pytest.mark.parametrize(
    ("tool", "edit", "result"),
    [
        ("pay", None, "Paid 100, True."),
        ("pay", {"amount": 7}, "Paid 7, True."),
        ("pay", {"amount": -7}, "The amount is negative."),
        ("pay_model", None, "Paid 100."),
        ("bank_pay", None, "Paid 100, True."),
    ],
)
async def test_approval_covers_the_function_and_the_arguments_that_run(test, tool, edit, result):
    run = await ask(test, [Call(tool, {"amount": 1})], agent="paying", context={"token": TOKEN})
    [shown] = [it.arguments for it in run.pending]
    assert shown["amount"] == 100
    assert TOKEN not in str(shown)
    test.model.script("Done.")
    run = await test.decide(run, approve=True, arguments=edit and shown | edit)
    assert run.output == "Done."
    assert result in results(test)[-1]


@pytest.mark.parametrize("answer", ["Done.", "Fail."])
async def test_the_callers_credentials_are_neither_stored_nor_shown(test, answer):
    turns = [Call("consult", {"question": "Why?"})], "Because.", answer
    run = await ask(test, *turns, agent="leaking", context={"token": TOKEN})
    assert results(test) == ["Because. [secret]"]
    assert "[secret]" in (run.output or run.error.message)
    for table in ("journal", "events"):
        rows = sql(test.database_url, f"SELECT * FROM stepwell.{table} WHERE run = %s", run.id)
        assert TOKEN not in str(rows)


async def test_a_member_of_a_team_inherits_its_leads_rules(test):
    run = await ask(
        test,
        [Call("ask_general", {"task": "Echo"})],
        [Call("echo", {"text": "a", "times": 1})],
        [Call("echo", {"text": "a", "times": 2})],
        agent="lead",
    )
    assert [it.arguments["times"] for it in run.pending] == [2]
    test.model.script("Echoed.", "Done.")
    assert (await test.decide(run, approve=True)).output == "Done."


async def test_a_cancelled_run_is_retried_with_its_state(test):
    run = await ask(test, [Call("add", {"item": "a"})], [Call("wipe")])
    assert (await test.cancel(run)).status == "cancelled"
    service = RunService(test.host.runtime, Caller(id="k", tenant="default", role="admin"))
    again = await test.relay.wait("default", await service.repeat(run.id))
    test.model.script(Say(calls=[Call("add", {"item": "b"})]), "Done.")
    assert (await test.decide(again, approve=False)).output == "Done."
    assert results(test)[-1] == "2"


async def test_the_journal_grows_in_proportion(test):
    async def size(rounds):
        run = await ask(test, *[[Call("add", {"item": "a"})]] * rounds, "Done.")
        statement = "SELECT sum(length(outcome::text)) FROM stepwell.journal WHERE run = %s"
        return sql(test.database_url, statement, run.id)[0]["sum"]

    ten, twenty, thirty = await size(10), await size(20), await size(30)
    assert thirty - twenty == pytest.approx(twenty - ten, rel=0.05)


@pytest.mark.parametrize(
    ("agent", "turns", "words"),
    [
        ("general", [Say(calls=[Call("remember", {"text": "a"})]), "Done."], "changed shop.SHARED"),
        ("noisy", ["Done."], "writes a file outside any tool"),
    ],
)
async def test_the_crash_test_finds_what_the_journal_cannot_cover(tmp_path, agent, turns, words):
    with ScriptedModel() as model:
        model.script(*turns)
        report = await crashtest("Go", write(tmp_path, it={"code": f"shop:{agent}"}), model=model)
    assert [it.code for it in report.findings] == ["code_not_replayable"]
    assert words in report.findings[0].message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"code": "shop:Basket"}, "which is not an agent"),
        ({"code": "shop:general", "approve": ["wype"]}, "list it under code_tools"),
    ],
)
async def test_a_mistake_stops_the_deploy(tmp_path, settings, words):
    with pytest.raises(ProjectError, match=words):
        async with harness(write(tmp_path, it=settings)):
            pass
