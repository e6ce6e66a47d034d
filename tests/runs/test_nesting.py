import pytest

from stepwell.engine.context import Run
from stepwell.engine.effects import Emit
from stepwell.engine.nesting import StrategyStarter
from stepwell.engine.replay import Replay
from stepwell.engine.task import Answer, Task
from stepwell.errors import LimitExceeded, RunError
from stepwell.project.config import Agent, StrategyChoice
from stepwell.project.prompts.registry import Prompts
from tests.strategies.driver import World

SPENT = LimitExceeded("Spent.", code="step_limit")


def play(outer, *inner, schema=None):
    strategies = {it.__name__: it for it in (outer, *inner)}
    pinned = {name: {"version": 1} for name in strategies}
    nest = StrategyStarter(
        lambda choice, _, run, task: strategies[choice.name](run, task), pinned, 3
    )
    agent, choice = Agent(name="lead"), StrategyChoice(name=outer.__name__)
    run = Run("run", "tenant", None, "session", {}, {"lead": agent}, Prompts(), nest)
    world = World(None, steps=0)
    return world.play(lambda: Replay(nest.assign(run, Task("Go.", agent, schema), choice)))


async def halfway(run, task):
    task.keep(Answer("half"))
    raise SPENT


async def spent(run, task):
    raise SPENT


def test_a_limit_gives_the_best_so_far_if_there_is_one_that_fits():
    seen = play(halfway)
    assert (seen.output, seen.partial) == ("half", True)
    assert play(spent).error is SPENT
    assert play(halfway, schema={"type": "integer"}).error is SPENT


def test_what_is_built_on_a_partial_part_is_partial():
    async def outer(run, task):
        return f"a {(await run.solve(task.part('a').part('b'), 'halfway')).text}"

    seen = play(outer, halfway)
    assert (seen.output, seen.partial) == ("a half", True)


def test_a_parts_best_is_not_the_wholes():
    async def outer(run, task):
        await run.solve(task, "halfway")
        raise SPENT

    assert play(outer, halfway).error is SPENT


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        (RunError("No.", code="invalid_output"), ("1", False)),
        (SPENT, ("1", True)),
        (RunError("No."), (None, False)),
    ],
)
def test_survivors_drop_the_unusable_and_hide_no_other_failure(error, ending):
    async def work(fails):
        if fails:
            raise error
        return 0

    async def outer(run, task):
        return str(len(await run.survivors(task, map(work, [False, True]))))

    seen = play(outer)
    assert (seen.output, seen.partial) == ending


def test_depth_is_limited():
    async def endless(run, task):
        await run.emit("thought", text=task.depth)
        return await run.solve(task, "endless")

    seen = play(endless)
    assert (seen.error.code, [it["text"] for it in seen.events]) == ("depth_limit", [0, 1, 2, 3])


@pytest.mark.parametrize(("verb", "code"), [("solve", "strategy"), ("delegate", "agent")])
def test_an_unknown_name_is_said(verb, code):
    async def outer(run, task):
        return await getattr(run, verb)(task, "nobody")

    assert play(outer).error.code == f"unknown_{code}"


@pytest.mark.parametrize("type", ["run.finished", "text.delta", "tool.result", "error", "a\nb", ""])
def test_a_strategy_cannot_send_the_platforms_events(type):
    with pytest.raises(ValueError, match="can't be named"):
        _ = Emit(type, {}).fingerprint
