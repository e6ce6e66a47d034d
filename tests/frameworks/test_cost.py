"""On a warm worker, a run's work grows in proportion to its rounds. Nothing here is timed."""

import json
from collections import Counter

import pytest

from stepwell.testing import Call, Say, harness
from tests.frameworks.shop import effects, write_project
from tests.observe import sql

pytestmark = pytest.mark.interop
SOURCE = """
    from effects import record
    from pydantic_ai import Agent

    def instructions() -> str:
        record("request")
        return "Add."

    def add(a: int, b: int) -> int:
        record("add")
        return a + b

    def adder():
        record("start")
        return Agent(instructions=instructions, tools=[add])
"""
ROUND = Say(calls=[Call("add", {"a": 1, "b": 2})])
_STORED = "SELECT sum(pg_column_size(it)) AS bytes FROM journal it WHERE run = %s"


async def test_a_hundred_rounds_cost_ten_times_as_much_as_ten(tmp_path, monkeypatch):
    write_project(tmp_path, SOURCE, adder={"code": "shop:adder", "limits": {"steps": 200}})
    async with harness(tmp_path) as test:
        toolbox, work = test.host.toolbox, Counter()

        async def counted(request, *arguments, **options):
            reply = await toolbox(request, *arguments, **options)
            work["invocations"] += 1
            work["bytes sent"] += len(json.dumps(request))
            work["bytes received"] += len(json.dumps(reply))
            return reply

        async def cost(rounds):
            work.clear()
            before = Counter(effects(tmp_path))
            test.model.script(*[ROUND] * rounds, "Done.")
            run = await test.run("go", agent="adder")
            assert (run.error, run.output) == (None, "Done.")
            work["bytes journaled"] = sql(test.database_url, _STORED, run.id)[0]["bytes"]
            return work + (Counter(effects(tmp_path)) - before)

        monkeypatch.setattr(test.host, "toolbox", counted)
        ten, hundred = await cost(10), await cost(100)

    # The agent started once, so no round of its code was replayed.
    assert (hundred["start"], hundred["add"], hundred["request"]) == (1, 100, 101)
    assert hundred["invocations"] == 3 * 100 + 2
    for measure in ("bytes sent", "bytes received", "bytes journaled"):
        assert 0 < hundred[measure] <= 10.2 * ten[measure], measure
