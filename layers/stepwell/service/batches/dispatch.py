"""The job that moves a batch on: it takes the results of runs that ended, and starts as many more.

Every change is one transaction that checks what it changes, so any number of these jobs may run at
once, and any may die anywhere. One ends only when nothing has woken the batch since it last looked.
"""

import json
import time
from contextlib import suppress

from pydantic import ValidationError

from stepwell.errors import NotFound, ProjectError, RequestError, StepwellError, Unavailable
from stepwell.jobs import FeedJob
from stepwell.memory.attachments.intake import uploads_of
from stepwell.project.sections.attachments import split_s3
from stepwell.project.sections.triggers import result_uri
from stepwell.project.validation_errors import describe_errors
from stepwell.runs import lifecycle
from stepwell.runs.outbox import News, announce, feed_job, notify_batch
from stepwell.runs.platform import Platform
from stepwell.runs.retention import expect_sweep
from stepwell.runs.start import RunRequest, start
from stepwell.service.batches.retry import run_to_continue
from stepwell.service.batches.sources import read_more
from stepwell.service.batches.views import get_batch, lock_batch
from stepwell.service.retry import Continuation
from stepwell.store.database import Row, Scope, as_json
from stepwell.text import Json

JOB_SECONDS = 10  # After which a job leaves the rest to another, since `upkeep` has other work.
RETRY_SECONDS = (5, 30, 120, 600)  # While S3 fails. Then the batch is paused.
_LASTING = ("AccessDenied", "NoSuchBucket", "InvalidAccessKeyId", "KeyTooLongError")

_IN_FLIGHT = """
    SELECT run FROM batch_items
    WHERE batch = %s AND status = 'running' AND round < %s AND run IS NOT NULL
"""
_ENDED = """
    SELECT n, name, run, request -> 'attachments' AS attachments, r.has_result, r.output
    FROM batch_items i LEFT JOIN LATERAL (
        SELECT turn, output, status = 'succeeded' AND NOT partial AS has_result
        FROM runs WHERE id = i.run LIMIT 1
    ) r ON true
    WHERE batch = %s AND status = 'running' AND (run IS NULL OR r.turn IS NOT NULL)
"""
_SETTLE = "SELECT settle_item(%s, n, run) FROM unnest(%s::integer[], %s::text[]) AS ended (n, run)"
_NEXT = """
    SELECT n, request, run, round FROM batch_items
    WHERE batch = %(id)s AND status = 'pending' ORDER BY n
    LIMIT (SELECT greatest(0, concurrency - running) FROM batches WHERE id = %(id)s)
"""
_SLEEP = """
    UPDATE batches SET wakes = 0 WHERE id = %(id)s AND wakes = %(wakes)s
    RETURNING finished_at IS NULL AND running = 0 AS is_drained
"""
_REST = """
    UPDATE batches SET finished_at = now(), status = %s, error = %s,
        seconds = seconds + extract(epoch FROM now() - ticked_at)
    WHERE id = %s RETURNING *
"""
_ERASED_WITH_IT = "UPDATE deliveries SET batch = %s WHERE run IS NULL AND starts_with(event, %s)"


class _Taken(Exception):
    """Another job has started this item, or its batch may start no more."""


async def feed(platform: Platform, job: FeedJob) -> None:
    scope, deadline = platform.database.tenant(job["tenant"]), time.monotonic() + JOB_SECONDS
    with suppress(NotFound):  # It was erased, or its creation never committed.
        while time.monotonic() < deadline:
            batch = await lock_batch(scope, job["batch"])
            try:
                if await _advance(platform, scope, batch):
                    return
            except Unavailable as error:
                if error.code == "database_unavailable":
                    raise
                await _bear(platform, scope, batch, error, job["failures"])
                return
        await platform.host.enqueue(feed_job(job["tenant"], job["batch"]))


async def _advance(platform: Platform, scope: Scope, batch: Row) -> bool:
    """Returns whether there is no more to do until the batch is woken."""
    if batch["status"] == "running" and batch["read_until"] is not None:
        await _read(platform, scope, batch)
        return False
    if batch["status"] == "cancelled":
        await _cancel_runs(platform, scope, batch)
    await _settle(platform, scope, batch)
    if batch["status"] == "running" and not await _fill(platform, scope, batch):
        return False
    async with scope.transaction() as tx:
        asleep = await tx.row(_SLEEP, id=batch["id"], wakes=batch["wakes"])
        return bool(asleep and (not asleep["is_drained"] or await _end(platform, tx, batch["id"])))


async def _read(platform: Platform, scope: Scope, batch: Row) -> None:
    try:
        await read_more(platform.host, scope, batch)
    except RequestError as error:
        async with scope.transaction() as tx:
            if (now := await lock_batch(tx, batch["id"]))["read_until"] is not None:
                await _halt(platform, tx, now, "failed", error)


async def _cancel_runs(platform: Platform, scope: Scope, batch: Row) -> None:
    for item in await scope.rows(_IN_FLIGHT, batch["id"], batch["round"]):
        with suppress(NotFound):
            await lifecycle.cancel(platform, scope.name, item["run"])


async def _settle(platform: Platform, scope: Scope, batch: Row) -> None:
    """A result is written before its item counts as done. Writing it again changes nothing."""
    if ended := await scope.rows(_ENDED, batch["id"]):
        for item in ended:
            if item["has_result"]:
                await _keep(platform, batch, item)
        await scope.rows(_SETTLE, batch["id"], *([it[key] for it in ended] for key in ("n", "run")))


async def _keep(platform: Platform, batch: Row, item: Row) -> None:
    if prefix := batch["request"].get("results"):
        text = json.dumps(item["output"], ensure_ascii=False, indent=2) + "\n"
        await platform.host.put_s3(*split_s3(result_uri(prefix, item["name"])), text.encode())
    # Until now, another run of this item might have needed them.
    for upload in filter(None, (it.get("upload") for it in item["attachments"] or ())):
        await platform.host.delete_file(uploads_of(batch["tenant"], batch["user_id"]) + upload)


async def _fill(platform: Platform, scope: Scope, batch: Row) -> bool:
    """Returns false if a place was left free by an item that could not start, or may have ended."""
    is_full = True
    for item in await scope.rows(_NEXT, id=batch["id"]):
        try:
            last = await run_to_continue(scope, item)
            if last and last["needs_no_retry"]:
                await _claim(scope, batch, item, run=last["id"])
                is_full = False
            else:
                await _start(platform, scope, batch, item, last)
        except _Taken:
            break  # Whoever took it, or changed the batch, goes on from here.
        except (RequestError, ProjectError) as error:
            if error.code != "already_retried":  # If it was, the next pass finds that retry.
                refuse = "SELECT refuse_item(%s, %s, %s)"
                await scope.rows(refuse, batch["id"], item["n"], _why(error))
            is_full = False
    return is_full


async def _start(platform: Platform, scope: Scope, batch: Row, item: Row, last: Row | None) -> None:
    """Start the item's next run: a retry of `last`, or else a fresh one."""
    retry = None
    if last:
        latest = last["code"] != "strategy_changed"
        retry = await Continuation.of(
            platform, scope, last["id"], None, latest=latest, for_batch=True
        )

    async def fill_in(tx: Scope, run: str) -> None:
        await _claim(tx, batch, item, run=run)
        if retry:
            await retry.fill_in(tx, run)

    await start(
        platform,
        batch["tenant"],
        retry.request() if retry else _run_request(batch["request"], item["request"]),
        background=True,
        budget=batch["id"] if batch["budget_usd"] else None,
        fill_in=fill_in,
    )


def _run_request(batch: Json, item: Json) -> RunRequest:
    shared = {key: batch.get(key) for key in ("agent", "user", "output_schema")}
    try:
        request = RunRequest.model_validate(item | shared)
    except ValidationError as invalid:
        raise RequestError(
            " ".join(describe_errors(RunRequest, invalid)), code="invalid_item"
        ) from None
    return request.model_copy(update={"context": batch.get("context", {}) | request.context})


async def _claim(tx: Scope, batch: Row, item: Row, *, run: str) -> None:
    sql = "SELECT claim_item(%s, %s, %s, %s)"
    if not await tx.value(sql, batch["id"], item["n"], run, item["run"]):
        raise _Taken


async def _end(platform: Platform, tx: Scope, id: str) -> bool:
    """For a batch with no run in flight. Returns false if it has items to start after all."""
    batch = await lock_batch(tx, id)
    if batch["status"] != "running":
        await _rest(platform, tx, id, batch["status"], as_json(batch["error"]))
    elif batch["succeeded"] + batch["failed"] == batch["total"] and batch["read_until"] is None:
        await _rest(platform, tx, id, "succeeded", None)
    else:
        await tx.rows("SELECT wake_batch(%s)", id)
        return False
    return True


async def _bear(
    platform: Platform, scope: Scope, batch: Row, error: Unavailable, failures: int
) -> None:
    """No item fails for want of S3: the batch waits, and then pauses with its results in hand."""
    if failures < len(RETRY_SECONDS) and getattr(error, "aws_code", "") not in _LASTING:
        job = feed_job(scope.name, batch["id"], failures + 1)
        await platform.host.enqueue(job, RETRY_SECONDS[failures])
        return
    async with scope.transaction() as tx:
        if (now := await lock_batch(tx, batch["id"]))["round"] == batch["round"]:
            await _halt(platform, tx, now, "paused", error)
            await tx.rows("UPDATE batches SET wakes = 0 WHERE id = %s", batch["id"])


async def _halt(
    platform: Platform, tx: Scope, batch: Row, status: str, error: StepwellError
) -> None:
    if batch["finished_at"] is None:
        status = "cancelled" if batch["status"] == "cancelled" else status
        await _rest(platform, tx, batch["id"], status, _why(error))


async def _rest(platform: Platform, tx: Scope, id: str, status: str, error: object) -> None:
    [batch] = await tx.rows(_REST, status, error, id)
    await tell(platform, tx, batch)
    await expect_sweep(platform, tx)


def _why(error: StepwellError) -> object:
    return as_json({"code": error.code, "message": error.message})


# Word that a batch has come to rest. It goes out before that commits, and so at least once.


async def tell(platform: Platform, tx: Scope, batch: Row) -> None:
    view = await get_batch(tx, batch["id"])
    kind = "batch.paused" if view.status == "paused" else "batch.finished"
    data, subject = view.model_dump(mode="json"), f"{view.id}_{batch['round']}"
    news = News(kind, subject, batch["finished_at"], data, agent=view.agent)
    await announce(platform.host, tx, news)
    await notify_batch(platform.host, tx, batch, news)
    await tx.rows(_ERASED_WITH_IT, view.id, view.id)
    await platform.host.publish(data, None)
