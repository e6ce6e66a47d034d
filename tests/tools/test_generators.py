import asyncio
import json

from stepwell import WaitFor
from stepwell.testing import Call, Say, harness
from stepwell.tools.generators import run_to_end
from tests.project.folders import write

KIT = """
import asyncio
from stepwell import tool

@tool
def counts():
    yield {"progress": 0, "total": 500, "message": "Starting"}
    for done in range(1, 501):
        yield {"progress": asyncio.run(asyncio.sleep(0, done)), "total": 500}
    return {"counted": 500}

@tool
async def streams():
    row = {"total": 9}
    yield "Reading"
    for row["n"] in (1, 2):
        await asyncio.sleep(0)
        yield row

@tool
async def fails():
    yield "Half way"
    raise KeyError("price")

@tool
def lists():
    return (letter for letter in "ab")

@tool
def odd():
    return {"paid": True, "receipt": object()}
"""


async def test_generators_run_to_their_end_and_report_progress(tmp_path):
    names = ["counts", "streams", "fails", "lists", "odd"]
    files = {"tools/kit.py": KIT, "agents/main.yaml": f"model: openai/any\ntools: {names}"}
    async with harness(write(tmp_path, files)) as app:
        app.model.script(Say(calls=[Call(name) for name in names]), "done")
        run = await app.run("go")
        counts, streams, fails, lists, odd = app.model.requests[-1].results
        reports = [event.data for event in await app.events(run) if event.type == "tool.progress"]
    assert json.loads(counts) == {"counted": 500}
    assert json.loads(streams) == ["Reading", {"total": 9, "n": 1}, {"total": 9, "n": 2}]
    assert fails == "Error: KeyError: 'price'"
    assert json.loads(lists) == ["a", "b"]
    assert odd.startswith("Error: The tool ran")
    assert '"paid": true' in odd
    counted = [report["progress"] for report in reports if report["tool"] == "counts"]
    assert (counted[0], counted[-1]) == (0, 500)
    assert len(counted) < 500
    assert {report["message"] for report in reports} - {None} == {"Starting", "Reading", "Half way"}


def test_a_generator_may_yield_a_wait():
    def render():
        yield "Queued"
        yield WaitFor("job")

    assert run_to_end(render(), wait=asyncio.run, report=None) == WaitFor("job")
