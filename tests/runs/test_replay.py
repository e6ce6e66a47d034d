import shutil
import threading

import pytest

from stepwell.engine.context import Run
from stepwell.engine.effects import Entry
from stepwell.engine.replay import Replay, StrategyChanged
from stepwell.project.prompts.registry import Prompts
from stepwell.testing import Call, Say, harness
from tests.ledger import LAB
from tests.observe import eventually, shown_text, sql

RUN = Run("run", "tenant", None, "session", {}, {}, Prompts(), None)


def give(replay, key, value=None):
    effect = replay.waiting[key]
    entry = Entry(key, effect.kind, effect.fingerprint, {"value": value})
    replay.feed(entry)
    return entry


async def two_draws():
    return await RUN.random() + await RUN.random()


def test_keys_are_paths_whatever_the_order_of_completion():
    replay = Replay(RUN.gather([two_draws(), RUN.gather([two_draws()])]))
    assert list(replay.waiting) == ["0.0.0", "0.1.0.0.0"]
    for key, value in [("0.1.0.0.0", 1), ("0.1.0.0.1", 2), ("0.0.0", 10), ("0.0.1", 20)]:
        give(replay, key, value)
    assert replay.result.value == [30, [3]]


def test_a_replay_that_is_dropped_closes_its_strategy_at_once():
    """Left to the garbage collector, a parked run ended `stepwell run` with a traceback."""
    closed = []

    async def parked():
        try:
            await RUN.gather([RUN.random()])
        finally:
            closed.append(True)
            await RUN.now()

    replay = Replay(parked())
    assert not closed
    del replay
    assert closed


def test_stopping_early_replays_the_same_way():
    async def first_two():
        async with RUN.as_completed(RUN.random() for _ in range(4)) as draws:
            return [await anext(draws), await anext(draws)]

    live = Replay(first_two())
    late = Entry("0.0.0", "random", live.waiting["0.0.0"].fingerprint, {"value": 9})
    journal = [give(live, "0.3.0", 3), give(live, "0.1.0", 1), late]
    assert [effect.kind for effect in live.waiting.values()] == ["abandon"]
    journal.append(give(live, "1"))
    again = Replay(first_two())
    for entry in journal:
        again.feed(entry)
    assert again.result == live.result == ([3, 1], None)


def test_a_failing_branch_abandons_its_siblings():
    async def fail():
        raise KeyError("mine")

    replay = Replay(RUN.gather([two_draws(), fail(), two_draws()]))
    assert list(replay.waiting) == ["1"]
    give(replay, "1")
    assert isinstance(replay.result.error, KeyError)


def test_an_effect_never_takes_anothers_outcome():
    entry = give(Replay(RUN.random()), "0", 0.5)
    with pytest.raises(StrategyChanged):
        Replay(RUN.now()).feed(entry)
    with pytest.raises(StrategyChanged):
        Replay(RUN.gather([RUN.random()])).feed(entry)


def sub_agent(request):
    """Calls the tool that its prompt names, and then repeats the result."""
    tool, _, argument = request.prompt.partition(" ")
    if request.turn or tool == "after":
        return f"[{request.results[0] if request.turn else request.prompt}]"
    arguments = {"wire": {"amount": argument.isdigit() and int(argument)}, "send": {"to": argument}}
    return Say("thinking", calls=[Call(tool, arguments[tool])])


async def test_a_sub_agent_resumes_after_approval_on_a_cold_worker(lab, ledger):
    lab.model.respond = sub_agent
    run = await lab.run("send a\nwire 5", strategy="team", context=ledger.context)
    assert (run.status, ledger.effects) == ("waiting", ["send a"])
    await lab.host.reload()
    run = await lab.decide(run, approve=True)
    assert run.output == shown_text(await lab.events(run)) == "[sent to a] + [wired 5]"
    assert (len(lab.model.requests), ledger.effects) == (4, ["send a", "wire 5"])
    assert [message.role for message in await lab.messages(run)] == ["user", "assistant"]


async def test_abandoning_withdraws_decisions_and_stops_model_calls(lab, ledger):
    never = threading.Event()
    lab.model.respond = lambda request: (
        Say("…", hold=never) if request.results == ["sent to slow"] else sub_agent(request)
    )
    run = await lab.run("wire 5\nsend slow\nsend a", strategy="race", context=ledger.context)
    assert (run.output, run.pending) == ("[after [sent to a]]", [])
    assert sql(lab.database_url, "SELECT status FROM decisions") == [{"status": "withdrawn"}]
    assert len(sql(lab.database_url, "SELECT * FROM journal WHERE kind = 'abandon'")) == 1
    slow = [request for request in lab.model.requests if request.results == ["sent to slow"]]
    await eventually(lambda: all(request.abandoned for request in slow))
    assert "wire 5" not in ledger.effects


async def test_draws_and_the_clock_are_journaled(lab, ledger):
    lab.model.script(Say(calls=[Call("wire", {"amount": 1})]), "done")
    run = await lab.run("go", strategy="dice", context=ledger.context)
    assert (await lab.decide(run, approve=True)).output == "done"
    assert len({request.prompt for request in lab.model.requests}) == 1


@pytest.mark.parametrize(
    ("how", "code", "message"),
    [
        ("raises", "strategy_error", "ZeroDivisionError"),
        ("sleeps", "strategy_error", "may await only its `run`"),
        ("returns", "invalid_output", "object"),
    ],
)
async def test_a_broken_strategy_fails_its_run_and_says_how(lab, how, code, message):
    run = await lab.run("go", strategy={"name": "broken", "how": how})
    assert (run.error.code, message in run.error.message) == (code, True)


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(LAB, tmp_path / "project")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


async def test_a_run_keeps_the_definitions_that_it_started_with(project, ledger):
    async with harness(project) as lab:
        lab.model.script(Say(calls=[Call("wire", {"amount": 1})]), "old", "new")
        old = await lab.run("go", context=ledger.context)
        edit(project / "agents/worker.yaml", "Use the tools.", "Be new.")
        await lab.host.reload()
        await lab.host.reload()
        old, new = await lab.decide(old, approve=True), await lab.run("go")
        told = [request.messages[0]["content"] for request in lab.model.requests[1:]]
        assert told == ["Use the tools.", "Be new."]
        assert (old.agent_version, new.agent_version) == (1, 2)


async def test_changed_strategy_code_fails_the_run_before_any_call(project, ledger):
    async with harness(project) as lab:
        lab.model.respond = sub_agent
        run = await lab.run("wire 5", strategy="team", context=ledger.context)
        edit(project / "strategies/lab.py", "input=input", "input=input.upper()")
        await lab.host.reload()
        run = await lab.decide(run, approve=True)
        assert (run.error.code, ledger.effects) == ("strategy_changed", [])


async def test_a_new_strategy_version_leaves_runs_in_flight_on_the_old(project, ledger):
    async with harness(project) as lab:
        lab.model.respond = sub_agent
        run = await lab.run("wire 5", strategy="team", context=ledger.context)
        (project / "strategies/team2.py").write_text(
            "from stepwell import strategy\n"
            "@strategy(name='team', version=2)\n"
            "async def team(run, task): return 'second'\n"
        )
        await lab.host.reload()
        assert (await lab.decide(run, approve=True)).output == "[wired 5]"
        assert (await lab.run("go", strategy="team")).output == "second"
