import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from stepwell.errors import ProjectError
from stepwell.jobs import tick
from stepwell.project.sections.triggers import Schedule
from stepwell.runs import lifecycle
from stepwell.service.triggers import schedules
from stepwell.store.database import SHARED
from stepwell_infra.local.host import local_host
from tests.observe import sql
from tests.triggers.messages import deliver, redeploy, runs, sns, sqs

DAILY = {"cron": "@daily", "input": "{{ date }}"}


async def ticks(app, name):
    """Makes the schedule's ticks as it is now, for days in January."""
    stored = await schedules.get(app.host.runtime.database.tenant(SHARED), name)
    return lambda day: sqs(tick(SHARED, name, stored.timetable, f"2030-01-{day:02}T23:00:00Z"))


async def succeed(app, output):
    async with app.host.runtime.database.tenant("default").transaction() as tx:
        run = await lifecycle.lock(tx, runs(app, "id")[-1])
        await lifecycle.finish(
            app.host.runtime, tx, run["id"], lifecycle.Ending("succeeded", output)
        )


async def test_registered_three_times_it_is_one_schedule_and_a_tick_is_one_run(running):
    policies = ("skip", "queue", "replace", "allow")
    app = await running(schedules={name: DAILY | {"overlap": name} for name in policies})
    before = sql(app.database_url, "SELECT * FROM schedules ORDER BY name")
    await asyncio.gather(redeploy(app), redeploy(app))
    assert sql(app.database_url, "SELECT * FROM schedules ORDER BY name") == before
    for name in policies:
        on = await ticks(app, name)
        assert await asyncio.gather(*(deliver(app, on(1), on(1)) for _ in range(3))) == [[]] * 3
    assert runs(app, "status") == ["running"] * 4


async def test_overlap_policies(running):
    expected = {
        "skip": ["running"],
        "queue": ["running", "queued", "queued"],
        "replace": ["cancelled", "cancelled", "running"],
        "allow": ["running"] * 3,
    }
    app = await running(schedules={it: DAILY | {"overlap": it, "user": it} for it in expected})
    for policy, statuses in expected.items():
        on = await ticks(app, policy)
        assert await deliver(app, on(1), on(2), on(3)) == []
        assert [st for user, st in runs(app, "user_id", "status") if user == policy] == statuses


async def test_firings_that_race_do_not_overlap(running):
    app = await running(schedules={"s": DAILY})
    on = await ticks(app, "s")
    assert await asyncio.gather(*(deliver(app, on(day)) for day in range(1, 6))) == [[]] * 5
    assert runs(app, "status") == ["running"]


async def test_the_input_has_the_local_date_and_the_last_result(running):
    schedule = DAILY | {"input": "{{ date }}: {{ last_result }}", "timezone": "Asia/Tokyo"}
    app = await running(schedules={"s": schedule})
    on = await ticks(app, "s")
    await deliver(app, on(1))
    await succeed(app, "{{ date }}")
    assert await deliver(app, on(1), on(2)) == []
    await lifecycle.cancel(app.host.runtime, "default", runs(app, "id")[-1])
    await deliver(app, on(3))
    assert runs(app, "input") == [
        "2030-01-02: ",
        "2030-01-03: {{ date }}",
        "2030-01-04: {{ date }}",
    ]
    assert len(set(runs(app, "session"))) == 3


async def test_a_tick_for_what_has_changed_or_gone_starts_nothing(running, project):
    names = ("moved", "disabled", "removed", "reworded")
    app = await running(schedules=dict.fromkeys(names, DAILY))
    late = [(await ticks(app, name))(1) for name in names]
    changed = {
        "moved": DAILY | {"timezone": "Asia/Tokyo"},
        "disabled": DAILY | {"enabled": False},
        "reworded": DAILY | {"input": "new"},
        "past": {"at": "2020-01-01", "input": "x"},
    }
    project(schedules=changed)
    assert await redeploy(app) == ["schedules.past.at: 2020-01-01 has passed, so it will not fire."]
    assert await deliver(app, *late) == []
    assert runs(app, "input") == ["new"]
    by_hand = {"stepwell": "tick", "schedule": "disabled", "time": "2030-01-01T00:00Z"}
    await deliver(app, sqs(sns(by_hand)))
    assert "2030-01-01" not in runs(app, "input")

    project(schedules={"s": DAILY | {"input": "{{ last_result.total }}"}})
    with pytest.raises(ProjectError, match=r"schedules\.s\.input: the template failed"):
        await redeploy(app)
    assert {row["name"] for row in sql(app.database_url, "SELECT * FROM schedules")} == {*changed}


async def test_they_fire_locally_only_when_asked_and_after_a_restart(running, tmp_path):
    async def soon(host, name):
        at = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
        await schedules.put(host.runtime, "acme", name, Schedule(at=at, input=name))

    async def until_there_are(count):
        async with asyncio.timeout(20):
            while len(runs(app, "id")) < count:
                await asyncio.sleep(0.05)

    app = await running()
    await soon(app.host, "missed")
    await asyncio.sleep(2.1)
    assert runs(app, "id") == []
    await app.host.close()
    async with local_host(tmp_path, database_url=app.database_url) as host:
        host.executions.launch = lambda ticket, routed: None
        await host.fire_schedules()
        await until_there_are(1)
    assert runs(app, "tenant", "input") == [("acme", "missed")]

    app = await running(fire=True)
    await soon(app.host, "removed")
    await schedules.remove(app.host.runtime, "acme", "removed")
    await soon(app.host, "live")
    await until_there_are(1)
    assert runs(app, "input") == ["live"]
