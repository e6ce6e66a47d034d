"""Rebuilds the jobs that a host lost with its queue, in a local restart or when a stack was
destroyed.
"""

from stepwell.jobs import ExpireJob, IngestJob, Job, WatchJob
from stepwell.runs.outbox import feed_job, job_for
from stepwell.store.database import Database

# Whoever held these leases went down with the last host, so there is no need to wait them out.
_END_LEASES = """
    SET LOCAL search_path = stepwell;
    UPDATE runs SET due_at = now() WHERE status = 'running';
    UPDATE documents SET lease = NULL, due_at = now() WHERE status = 'pending';
    UPDATE cut_calls SET leased_until = NULL WHERE leased_until > now();
    UPDATE calls SET leased_until = now() WHERE state = 'claimed'
"""
_WATCHED = """
    SELECT tenant, id AS run, epoch FROM runs WHERE status = 'running'
    UNION (SELECT tenant, id, epoch FROM runs WHERE status = 'queued' LIMIT 1)
    UNION SELECT tenant, id, epoch FROM runs WHERE status = 'queued' AND deferred_until IS NOT NULL
    UNION SELECT runs.tenant, id, epoch FROM outbox JOIN runs ON id = run
"""
_FEEDING = "SELECT tenant, id FROM batches WHERE finished_at IS NULL OR wakes > 0"
_INGESTING = "SELECT DISTINCT tenant FROM documents WHERE status = 'pending'"
_DELIVERING = "SELECT tenant, id, turn FROM deliveries WHERE status = 'pending'"
_EXPIRING = """
    SELECT tenant, run FROM decisions WHERE status = 'pending'
    UNION SELECT tenant, run FROM calls WHERE wake_at IS NOT NULL
"""


async def lost_jobs(database: Database) -> list[Job]:
    """End every lease, and return a job for each piece of unfinished work, in all tenants."""
    async with await database.as_owner() as owner, owner.transaction():
        await owner.execute(_END_LEASES)
        jobs: list[Job] = [
            WatchJob(job="watch", tenant=row["tenant"], run=row["run"], epoch=row["epoch"])
            async for row in await owner.execute(_WATCHED)
        ]
        async for row in await owner.execute(_EXPIRING):
            jobs.append(ExpireJob(job="expire", tenant=row["tenant"], run=row["run"]))
        async for row in await owner.execute(_INGESTING):
            jobs.append(IngestJob(job="ingest", tenant=row["tenant"]))
        async for row in await owner.execute(_DELIVERING):
            jobs.append(job_for(row))
        async for row in await owner.execute(_FEEDING):
            jobs.append(feed_job(row["tenant"], row["id"]))
        return jobs
