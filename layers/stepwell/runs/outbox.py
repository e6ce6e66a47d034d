"""News becomes one delivery for each destination that wants it. `upkeep` makes them.

A delivery's job is sent before its row commits, under a lock that the job waits for.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

from stepwell.event_types import DECISION_REQUESTED, RUN_FINISHED
from stepwell.host import Scheduler
from stepwell.jobs import DeliverJob, FeedJob
from stepwell.project.sections.notify import Rule
from stepwell.project.sections.triggers import Trigger
from stepwell.runs.platform import Platform
from stepwell.runs.row import RunRow, is_reported
from stepwell.runs.views import DecisionView, get_run
from stepwell.store.database import SHARED, Row, Scope, as_json
from stepwell.store.definitions import Revision
from stepwell.store.holds import hold_run
from stepwell.store.ids import new_id
from stepwell.text import Json

_INSERT = """
    INSERT INTO deliveries (id, owner, destination, run, event, type, payload)
    VALUES (%(id)s, %(owner)s, %(destination)s, %(run)s, %(event)s, %(type)s, %(payload)s)
    ON CONFLICT DO NOTHING RETURNING tenant, id, turn
"""
_WHOSE = """
    SELECT tenant, nullif(user_id, '') AS user, session, agent FROM runs
    WHERE id = %s AND NOT chore AND NOT evaluation
"""
# A retry stands for the run that began it all. Its own context is whatever its caller made it.
_RUN = """
    WITH RECURSIVE tries AS (
        SELECT retry_of, idempotency_key, context, 0 AS age FROM runs WHERE id = %(id)s
        UNION ALL SELECT r.retry_of, r.idempotency_key, r.context, age + 1
        FROM tries JOIN runs r ON r.id = tries.retry_of
    )
    SELECT id, agent, revision, batch, first.context, source_of(first.idempotency_key) AS source
    FROM runs, (SELECT * FROM tries ORDER BY age DESC LIMIT 1) AS first
    WHERE id = %(id)s AND NOT chore AND NOT evaluation
"""
_OF_SCHEDULE = "SELECT body -> 'notify' FROM schedules WHERE tenant = %s AND name = %s"
_OF_BATCH = "SELECT request -> 'notify' FROM batches WHERE id = %s"
_NAMED = "SELECT * FROM destination_named(%s, %s)"


class EndedRun(RunRow):
    has_destinations: bool  # Its tenant has some destination, so deliveries are worth looking for.


async def run_in_outbox(scope: Scope, run_id: str) -> EndedRun | None:
    """Return the run if it has ended and its on-finish hooks have not all succeeded yet."""
    sql = "SELECT runs.*, has_destinations() FROM outbox JOIN runs ON id = run WHERE run = %s"
    return cast(EndedRun | None, await scope.row(sql, run_id))


@dataclass(frozen=True)
class News:
    type: str
    subject: str  # The id of what it happened to, which it can happen to only once.
    time: datetime
    data: Json
    run: str | None = None  # What it is erased with.
    agent: str | None = None


async def announce(host: Scheduler, tx: Scope, news: News) -> None:
    """Safe to repeat."""
    payload = {"type": news.type, "timestamp": news.time.isoformat(), "data": news.data}
    event = f"{news.subject}_{news.type.rpartition('.')[2]}"
    for to in await tx.rows("SELECT * FROM destinations_for(%s, %s)", news.type, news.agent):
        await deliver(host, tx, to, news.run, event, news.type, payload)


async def deliver(
    host: Scheduler, tx: Scope, to: Row, run: str | None, event: str, type: str, payload: Json
) -> None:
    """A destination gets each event once."""
    fields = {"run": run, "event": event, "type": type, "payload": as_json(payload)}
    await lock_delivery(tx, id := new_id("dlv"))
    if delivery := await tx.row(_INSERT, id=id, **to, **fields):
        await host.enqueue(job_for(delivery))


async def announce_ending(platform: Platform, run: EndedRun) -> None:
    """An on-finish hook: queue the `run.finished` webhooks. A batch reports for its own runs."""
    if not run["has_destinations"] or run["batch"] or not is_reported(run):
        return
    assert run["finished_at"]
    id = run["id"]
    async with platform.database.tenant(run["tenant"]).transaction() as tx:
        await hold_run(tx, id)
        data = (await get_run(tx, id)).model_dump(mode="json")
        news = News(RUN_FINISHED.name, id, run["finished_at"], data, id, run["agent"])
        await announce(platform.host, tx, news)


async def announce_decision(host: Scheduler, tx: Scope, decision: DecisionView) -> None:
    if whose := await tx.row(_WHOSE, decision.run):
        data, time = decision.model_dump(mode="json") | whose, decision.created_at
        news = News(DECISION_REQUESTED.name, decision.id, time, data, decision.run, whose["agent"])
        await announce(host, tx, news)


async def lock_delivery(tx: Scope, id: str) -> None:
    await tx.rows("SELECT lock_delivery(%s)", id)


def job_for(delivery: Row) -> DeliverJob:
    return DeliverJob(
        job="deliver", tenant=delivery["tenant"], delivery=delivery["id"], turn=delivery["turn"]
    )


# `notify` rules and S3 triggers' results become deliveries. All of it is safe to repeat.
#
# Nothing that a run says has a part in where they go. Their words are chosen when they are sent.


@dataclass(frozen=True)
class Wish:
    rule: Rule
    by_tenant: bool  # Whether it came through the API.


def channel_destination(channel: str) -> str:
    return f"channels.{channel}"


def results_destination(trigger: str) -> str:
    return f"results.{trigger}"


async def notify_ending(platform: Platform, ended: EndedRun) -> None:
    """An on-finish hook: queue the notices that `notify` rules ask for, and an S3 result."""
    if not ended["has_destinations"] or ended["batch"] or not is_reported(ended):
        return
    assert ended["finished_at"]
    scope, id = platform.database.tenant(ended["tenant"]), ended["id"]
    revision = await platform.definitions.at(scope.name, ended["revision"])
    async with scope.transaction() as tx:
        await hold_run(tx, id)
        [run], status = await tx.rows(_RUN, id=id), ended["status"]
        if wishes := await _wishes(tx, revision, run):
            news = News(f"run.{status}", id, ended["finished_at"], await _about(tx, run), id)
            await _grant(platform.host, tx, wishes, {status}, news)
        if status == "succeeded" and not ended["partial"]:
            await _file_result(platform.host, tx, _trigger(revision, run), run, ended["output"])


async def notify_decision(platform: Platform, tx: Scope, decision: DecisionView) -> None:
    if not (run := await tx.row(_RUN, id=decision.run)):
        return
    revision = await platform.definitions.at(tx.name, run["revision"])
    if wishes := await _wishes(tx, revision, run):
        data = await _about(tx, run) | {"decision": decision.model_dump(mode="json")}
        news = News(DECISION_REQUESTED.name, decision.id, decision.created_at, data, run["id"])
        await _grant(platform.host, tx, wishes, {"decision"}, news)


async def notify_batch(host: Scheduler, tx: Scope, batch: Row, news: News) -> None:
    """One that pauses, or that has an item which failed, is news for `failed` too."""
    went_wrong = batch["status"] == "paused" or (batch["status"] == "succeeded" and batch["failed"])
    occasions = {batch["status"], "failed"} if went_wrong else {batch["status"]}
    wishes = _stored(batch["request"].get("notify"), by_tenant=True)
    data = {"batch": news.data, "name": batch["id"]}
    await _grant(host, tx, wishes, occasions, replace(news, data=data))


async def _wishes(tx: Scope, revision: Revision, run: Row) -> list[Wish]:
    agent, trigger = revision.agents.get(run["agent"]), _trigger(revision, run)
    wishes = [Wish(it, agent.name in revision.own_agents) for it in agent.notify] if agent else []
    if trigger:
        wishes += [Wish(it, by_tenant=False) for it in trigger.notify]
    if run["batch"]:
        wishes += _stored(await tx.value(_OF_BATCH, run["batch"]), by_tenant=True)
    match (run["source"] or "").split("/"):
        case ["schedule", owner, name]:
            wishes += _stored(await tx.value(_OF_SCHEDULE, owner, name), by_tenant=owner != SHARED)
    return wishes


def _stored(rules: list[Json] | None, *, by_tenant: bool) -> list[Wish]:
    return [Wish(Rule.model_validate(rule), by_tenant) for rule in rules or ()]


def _trigger(revision: Revision, run: Row) -> Trigger | None:
    kind, _, name = (run["source"] or "").partition("/")
    return revision.config.triggers.get(name) if kind in ("queue", "bucket") else None


async def _about(tx: Scope, run: Row) -> Json:
    kind, *_, name = (run["source"] or "/").split("/")
    return {
        "run": (await get_run(tx, run["id"])).model_dump(mode="json"),
        "name": name or run["agent"] or run["id"],
        "file": run["context"]["s3"]["uri"] if kind == "bucket" else None,
    }


async def _grant(
    host: Scheduler, tx: Scope, wishes: list[Wish], occasions: Collection[str], news: News
) -> None:
    """Two rules with the same channel and words send one message."""
    for wish in wishes:
        if not any(occasion in occasions for occasion in wish.rule.when):
            continue
        words = wish.rule.model_dump(include={"subject", "message"})
        event = f"{news.subject}_{hashlib.sha256(repr(words).encode()).hexdigest()[:8]}"
        payload = news.data | words | {"timestamp": news.time.isoformat()}
        if to := await tx.row(_NAMED, channel_destination(wish.rule.to), wish.by_tenant):
            await deliver(host, tx, to, news.run, event, news.type, payload)


async def _file_result(
    host: Scheduler, tx: Scope, trigger: Trigger | None, run: Row, output: object
) -> None:
    if not trigger or not trigger.s3 or not run["source"].startswith("bucket/"):
        return
    if to := await tx.row(_NAMED, results_destination(run["source"].partition("/")[2]), False):
        source = run["context"]["s3"]
        payload = {"source": source, "uri": trigger.s3.result_of(source["uri"]), "output": output}
        await deliver(host, tx, to, run["id"], f"{run['id']}_result", "run.succeeded", payload)


# A batch is woken by whatever changes it, so nothing polls. Wakes that pile up share one job.


async def wake_batch(host: Scheduler, tx: Scope, batch: str, *, surely: bool = False) -> None:
    """The job is sent before the change commits, and waits for the batch's lock."""
    if await tx.value("SELECT wake_batch(%s)", batch) or surely:
        await host.enqueue(feed_job(tx.name, batch))


def feed_job(tenant: str, batch: str, failures: int = 0) -> FeedJob:
    return FeedJob(job="feed", tenant=tenant, batch=batch, failures=failures)
