import asyncio
import os
import shutil
import signal
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest

from stepwell.errors import ProjectError
from stepwell.runs.events import Relay
from stepwell.store import ownership
from stepwell.store.ownership import DatabaseInUse
from stepwell.testing import Call, Say, harness
from stepwell.testing.database import fresh_database
from stepwell.testing.harness import scripted
from stepwell_infra.local.host import local_host
from stepwell_infra.local.postgres import embedded_postgres
from tests.ledger import LAB
from tests.observe import eventually, sql
from tests.pgbouncer import pgbouncer


@pytest.fixture
def scratch():
    """Not `tmp_path`, which a pytest that root starts closes to Postgres's own user."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def test_postgres_starts_in_any_folder_and_over_an_interrupted_first_start(scratch):
    folder = scratch / "it's $HOME; é" / "postgres"
    folder.mkdir(parents=True)
    (folder / "PG_VERSION").write_text("16")
    folder.with_suffix(".unfinished").touch()
    with embedded_postgres(folder) as url:
        sql(url, "CREATE TABLE public.kept AS SELECT 1 AS n")
    with embedded_postgres(folder) as url:
        assert sql(url, "SELECT n FROM public.kept") == [{"n": 1}]


def another_host(url, data, **options):
    return local_host(LAB, data=data, database_url=url, default_embedding_model="none", **options)


async def test_a_killed_postgres_is_restarted_and_the_user_is_told(scratch):
    told = []
    async with another_host(None, scratch, notify=told.append) as host:
        scope = host.runtime.database.tenant("default")
        os.kill(int((scratch / "postgres/postmaster.pid").read_text().split()[0]), signal.SIGKILL)
        await eventually(lambda: "Postgres is running again." in told, seconds=90)
        assert told[0].startswith("Postgres stopped unexpectedly")
        assert await scope.with_retry("SELECT count(*) FROM runs") == [{"count": 0}]
    assert not (scratch / "postgres/postmaster.pid").exists()


async def test_new_workers_run_the_last_good_code_whatever_is_saved(tmp_path):
    project = shutil.copytree(LAB, tmp_path / "project")
    tools = project / "tools"
    good = (tools / "lab.py").read_text().replace("return a + b", "return a + b + late()")
    good += "\ndef late():\n    import _late\n    return _late.VALUE\n"
    (tools / "lab.py").write_text(good)
    (tools / "_late.py").write_text("VALUE = 0")
    async with harness(project) as lab:

        async def sum_in_a_new_worker(tmp_name):
            calls = Say(calls=[Call("crash", {})]), Say(calls=[Call("add", {"a": 1, "b": 2})])
            lab.model.script(*calls, "done")
            await lab.run("go", agent="worker", context={"ledger": str(tmp_path / tmp_name)})
            return lab.model.requests[-1].results[-1]

        (tools / "lab.py").write_text("def broken(:")
        (tools / "added.py").write_text("def broken(:")
        (tools / "_late.py").unlink()
        with pytest.raises(ProjectError, match="line 1"):
            await lab.host.reload()
        assert await sum_in_a_new_worker("first") == "3"

        (tools / "added.py").unlink()
        (tools / "lab.py").write_text(good)
        (tools / "_late.py").write_text("VALUE = 10")
        (project / "agents/wrong.yaml").write_text("instructions: Hi\ntools: [missing]")
        with pytest.raises(ProjectError, match="missing"):
            await lab.host.reload()
        assert await sum_in_a_new_worker("second") == "3"

        (project / "agents/wrong.yaml").unlink()
        await lab.host.reload()
        assert await sum_in_a_new_worker("third") == "13"


async def start_more_calls_than_workers(lab, ledger):
    """Return the run once 16 of its 20 calls are running and the other 4 wait for a worker."""
    calls = [Call("send", {"to": f"{n:02}", "held": True}) for n in range(20)]
    lab.model.script(Say(calls=calls))
    run = await lab.start("go", agent="worker", context=ledger.context)
    waiting = "SELECT key FROM calls WHERE state = 'claimed' AND attempts = 0"
    await eventually(lambda: len(ledger.lines) == 16 and len(sql(lab.database_url, waiting)) == 4)
    return run


@pytest.mark.parametrize(("stop", "unknown"), [("clean", 0), ("forced", 16)])
async def test_calls_that_never_began_are_made_after_a_restart(ledger, tmp_path, stop, unknown):
    async with harness(LAB) as lab:
        run = await start_more_calls_than_workers(lab, ledger)
        lab.host.executions.drain_seconds = None
        closing = asyncio.create_task(lab.host.close())
        log = lab.host.data / "host.log"
        await eventually(lambda: "tool calls to finish" in log.read_text())
        closing.cancel() if stop == "forced" else ledger.release()
        await asyncio.wait([closing])
        ledger.release()
        assert len(ledger.lines) == 16

        lab.model.script("done")
        (tmp_path / "data").mkdir()
        shutil.copy(lab.host.data / "token.key", tmp_path / "data")  # It opens the run's context.
        async with another_host(lab.database_url, tmp_path / "data") as host:
            host.runtime.swap_model = lambda real: scripted(real, lab.model.url)
            relay = Relay(host.runtime)
            assert (await relay.wait(run.tenant, run.id)).output == "done"
        assert ledger.effects == [f"send {n:02}" for n in range(20)]
        assert sum("unknown" in result for result in lab.model.requests[-1].results) == unknown


async def test_calls_that_wait_for_a_worker_are_not_made_after_a_cancel(ledger):
    async with harness(LAB) as lab:
        run = await start_more_calls_than_workers(lab, ledger)
        await lab.cancel(run)
        results = [it.data["content"] for it in await lab.events(run) if it.type == "tool.result"]
        assert sum("was not made" in result for result in results) == 4
        ledger.release()
        await eventually(lambda: not lab.host.executions._calls)
        assert len(ledger.lines) == 16


async def test_a_second_host_is_refused_and_ends_no_lease(ledger, tmp_path):
    async with harness(LAB) as lab:
        lab.model.script(Say(calls=[Call("send", {"to": "ann", "held": True})]), "done")
        run = await lab.start("go", agent="worker", context=ledger.context)
        await eventually(lambda: ledger.lines)
        with pytest.raises(DatabaseInUse, match=f"from {lab.host.data.resolve()} on "):
            async with another_host(lab.database_url, tmp_path / "data"):
                pass
        assert sql(lab.database_url, "SELECT leased_until > now() AS held FROM calls")[0]["held"]
        ledger.release()
        await lab.wait(run)
        assert lab.model.requests[-1].results == ["sent to ann"]


async def test_a_host_on_another_machine_is_judged_by_its_heartbeat(tmp_path, monkeypatch):
    monkeypatch.setattr(ownership, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(ownership, "SILENCE", timedelta(hours=1))
    async with fresh_database() as url, another_host(url, tmp_path / "first") as first:
        sql(url, "UPDATE host SET machine = 'far', folder = %s", str(tmp_path / "out-of-reach"))
        with pytest.raises(DatabaseInUse, match="on far"):
            async with another_host(url, tmp_path / "second"):
                pass

        monkeypatch.setattr(ownership, "SILENCE", timedelta(0))  # As if the first had slept.
        async with another_host(url, tmp_path / "second"):
            with pytest.raises(DatabaseInUse, match="taken over"):
                await first.until_displaced()


@pytest.mark.pooler
async def test_one_host_at_a_time_behind_a_transaction_pooler(tmp_path):
    async with fresh_database() as direct:
        with pgbouncer(direct, size=2) as url:
            async with another_host(url, tmp_path / "first"):
                with pytest.raises(DatabaseInUse):
                    async with another_host(url, tmp_path / "second"):
                        pass
            assert sql(direct, "SELECT kind FROM host") == [{"kind": None}]
