"""What is owed once a run has stopped running. It is done in `upkeep`, and is safe to repeat."""

import asyncio
import copy
import inspect
import logging
import time
from typing import Any

from stepwell import plugins
from stepwell.jobs import ExportTraceJob
from stepwell.memory.facts.compaction import next_to_review
from stepwell.memory.facts.scopes import writable
from stepwell.runs.outbox import announce_ending, notify_ending, wake_batch
from stepwell.runs.platform import Platform
from stepwell.runs.retention import expect_sweep
from stepwell.runs.start import start_chore
from stepwell.runs.views import get_run
from stepwell.store.database import Row, Scope
from stepwell.tools.usage import count_run

_UNSENT = """
    SELECT runs.*, has_destinations() FROM outbox JOIN runs ON id = run WHERE run = %s
"""
_SENT = (
    "DELETE FROM outbox WHERE run = %s RETURNING (SELECT enabled FROM retention_timer) AS expires"
)
MAX_ATTEMPTS = 3  # At extracting one run's facts.
_PASSING_FAILURES = [
    "model_auth",
    "model_quota",
    "model_rate_limited",
    "model_stream_broken",
    "model_timeout",
    "model_unavailable",
    "quota_exceeded",
]
# The user's latest runs whose extractions all failed for a passing reason, oldest first. A run from
# before a later extraction is left out, since its facts could supersede newer ones. So is every run
# before a call to `forget`, since the fact to forget might be among theirs.
_UNLEARNED = """
    WITH recent AS (
        SELECT chore_of, error ->> 'code' AS code FROM runs
        WHERE user_id = %(user)s AND session = 'stepwell:_extract_facts:'
        ORDER BY turn DESC LIMIT 100
    ), sources AS (
        SELECT chore_of AS id, count(*) AS attempts,
            bool_and(coalesce(code = ANY (%(codes)s), false)) AS has_failed
        FROM recent GROUP BY chore_of
    )
    SELECT runs.*, sources.attempts AS extractions FROM sources JOIN runs USING (id)
    WHERE has_failed AND sources.attempts < %(most)s
        AND id > ALL (SELECT id FROM sources WHERE NOT has_failed AND id IS NOT NULL)
        AND NOT EXISTS (
            SELECT FROM journal
            WHERE run IN (SELECT id FROM sources WHERE id > runs.id UNION ALL SELECT %(run)s)
                AND span ->> 'name' = 'forget'
        )
    ORDER BY id
"""
log = logging.getLogger(__name__)

PATIENCE_SECONDS = 20  # For one listener, over all that it is told in one go.

_UNHEARD = """
    SELECT n AS id, type, data, run, runs.tenant FROM runs JOIN events ON run = runs.id
    WHERE runs.id = %s AND n > heard AND NOT chore AND NOT evaluation ORDER BY n
"""


async def follow_up(platform: Platform, tenant: str, run_id: str) -> None:
    scope = platform.database.tenant(tenant)
    await tell_listeners(scope, run_id)
    if run := await scope.row(_UNSENT, run_id):
        if run["has_destinations"] and not run["batch"]:
            await announce_ending(platform.host, scope, run)
            await notify_ending(platform, scope, run)
        await start_learning(platform, run)
        await start_summarising(platform, run)
        await _start_export(platform, run)
        await _send(platform, scope, run)


async def _start_export(platform: Platform, run: Row) -> None:
    if (await platform.definitions.at(run["tenant"], run["revision"])).config.tracing.is_on:
        job = ExportTraceJob(job="export_trace", tenant=run["tenant"], run=run["id"], failures=0)
        await platform.host.enqueue(job)


async def _send(platform: Platform, scope: Scope, run: Row) -> None:
    """The row stays locked meanwhile, so only a failure makes the outside world hear twice."""
    async with scope.transaction() as tx:
        if sent := await tx.row(_SENT, run["id"]):
            await count_run(tx, run["id"])
            if run["batch"]:
                await wake_batch(platform.host, tx, run["batch"])
            elif not run["chore"] and not run["evaluation"]:
                view = await get_run(tx, run["id"])
                await platform.host.publish(view.model_dump(mode="json"), run["reply_to"])
            if sent["expires"]:
                await expect_sweep(platform, tx)


# The chores of long-term memory. Only the end of a run starts one, so nothing polls.


async def start_learning(platform: Platform, run: Row) -> None:
    """Safe to repeat."""
    if not _is_a_turn(run) or run["cached_from"] or run["evaluation"] or run["batch"]:
        return
    agent = (await platform.definitions.at(run["tenant"], run["revision"])).agents[run["agent"]]
    if not agent.memory or not (place := writable(agent, run["user_id"])):
        return
    if agent.memory.extract:
        if run["status"] == "succeeded":
            await _catch_up(platform, run)
        await start_chore(platform, run, "_extract_facts", source=run["id"])
    if await next_to_review(platform.database.tenant(run["tenant"]), place, agent.memory):
        await start_chore(platform, run, "_compress_facts")


async def _catch_up(platform: Platform, run: Row) -> None:
    """The model has answered this run, so try again the extractions that its failure ended."""
    unlearned = await platform.database.tenant(run["tenant"]).rows(
        _UNLEARNED, user=run["user_id"], run=run["id"], codes=_PASSING_FAILURES, most=MAX_ATTEMPTS
    )
    for source in unlearned:
        attempt = source["extractions"] + 1
        await start_chore(platform, source, "_extract_facts", attempt=attempt, source=source["id"])


def _is_a_turn(run: Row) -> bool:
    """Whether its input is something that a user said to an agent, and did not take back."""
    internal = run["chore"] or (run["strategy"] or {}).get("name", "").startswith("_")
    return bool(run["agent"]) and not internal and run["status"] != "cancelled"


# Starts the chore that summarises a session, after a run that found its history nearly full.


async def start_summarising(platform: Platform, run: Row) -> None:
    if room := run["history_room"]:
        session = run["session"]
        await start_chore(platform, run, "_summarise", lane=session, session=session, room=room)


# Plug-ins that hear a run's events: in order, at least once, and only after they have committed.
#
# They run in `upkeep`, so one that is slow or broken can't touch the run.


async def tell_listeners(scope: Scope, run_id: str) -> None:
    if (names := plugins.names("listeners")) and (events := await scope.rows(_UNHEARD, run_id)):
        await asyncio.gather(*(_tell(name, events) for name in names))
        sql = "UPDATE runs SET heard = greatest(heard, %s) WHERE id = %s"
        await scope.rows(sql, events[-1]["id"], run_id)


async def _tell(name: str, events: list[dict[str, Any]]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    for event in copy.deepcopy(events):
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                if inspect.isawaitable(heard := await asyncio.to_thread(_call, name, event)):
                    await heard
        except Exception:
            log.exception("The listener %s failed on %s", name, event["type"])
            if time.monotonic() >= deadline:
                return


def _call(name: str, event: dict[str, Any]) -> object:
    return plugins.load("listeners", name)(event)
