import asyncio
import shutil
import threading

from stepwell.runs import lifecycle
from stepwell.settings import Settings
from stepwell.testing import Say, harness
from tests.ledger import LAB
from tests.limits.test_dollars import limit
from tests.observe import eventually, sql

BACKLOG = """
    WITH made AS (
        INSERT INTO sessions (tenant, user_id, id, last_run)
        SELECT 't' || n % 10, '', n, n FROM generate_series(1, 20000) n RETURNING tenant, id
    )
    INSERT INTO runs (tenant, id, user_id, session, request_digest, revision, input, context)
    SELECT tenant, id, '', id, '', 1, 'x', '{}' FROM made
"""


async def test_priority_within_a_tenant_turns_between_tenants_and_background_last():
    async with harness(LAB, settings=Settings(max_runs=1)) as lab:
        go = threading.Event()
        lab.model.respond = lambda request: Say("x", hold=go)
        runs = [await lab.start("first")]
        await eventually(lambda: lab.model.requests)
        runs += [
            await lab.start("later", tenant="c", background=True, priority=10),
            await lab.start("a1", tenant="a"),
            await lab.start("a2", tenant="a"),
            await lab.start("urgent", tenant="a", priority=5),
            await lab.start("b1", tenant="b"),
        ]
        go.set()
        for run in runs:
            await lab.wait(run)
        order = [request.prompt for request in lab.model.requests]
        assert order == ["first", "urgent", "b1", "a1", "a2", "later"]


async def test_runs_in_flight_and_the_places_that_interactive_runs_keep(lab):
    await limit(lab, tenant={"runs": 4}, user={"runs": 1})
    go = threading.Event()
    lab.model.respond = lambda request: Say("x", hold=go)
    runs = [await lab.start("go", user="ann", background=True) for _ in range(2)]
    runs += [await lab.start("go", user=user, background=True) for user in "bcd"]
    runs += [await lab.start("go", user=user) for user in "ef"]
    runs += [await lab.start("go", tenant="other")]
    assert [int(run.status == "running") for run in runs] == [1, 0, 1, 1, 0, 1, 0, 1]
    go.set()
    assert {(await lab.wait(run)).status for run in runs} == {"succeeded"}


async def test_admission_reads_little_of_a_long_queue(lab):
    sql(lab.database_url, BACKLOG)
    explain = "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM next_in_line(256)"
    async with lab.host.runtime.database.tenant("t0").transaction() as tx:
        assert await tx.row("SELECT * FROM next_in_line(256)")
        [told] = await tx.value(explain)
    pages = told["Plan"]["Shared Hit Blocks"] + told["Plan"]["Shared Read Blocks"]
    print(f"{pages} pages, {told['Execution Time']} ms")
    assert pages < 150


async def test_the_projects_limits_hold_until_a_tenant_has_its_own(tmp_path):
    project = shutil.copytree(LAB, tmp_path / "project")
    with (project / "stepwell.yaml").open("a") as file:
        file.write("\nlimits: {tenant: {usd_per_day: 0}}\n")
    async with harness(project) as lab:
        assert (await lab.run("go")).error.code == "quota_exceeded"
        await limit(lab, tenant={"usd_per_day": None})
        lab.model.script("done")
        assert (await lab.run("go")).output == "done"
        assert (await lab.run("go", tenant="other")).error.code == "quota_exceeded"


async def test_a_crowd_of_callers_locks_each_queued_run_once(monkeypatch):
    async with harness(LAB, settings=Settings(max_runs=1)) as lab:
        go, runtime = threading.Event(), lab.host.runtime
        lab.model.respond = lambda request: Say("x", hold=go)
        runs = [await lab.start("go") for _ in range(4)]
        admit_one, tried = lifecycle._admit_one, []

        async def counted(platform, tenant, run):
            tried.append(run)
            await admit_one(platform, tenant, run)

        monkeypatch.setattr(lifecycle, "_admit_one", counted)
        runtime.settings = Settings(max_runs=4)
        await asyncio.gather(*(lifecycle.admit_queued(runtime) for _ in range(30)))
        assert tried == [run.id for run in runs[1:]]
        go.set()
        assert [(await lab.wait(run)).status for run in runs] == ["succeeded"] * 4
