"""What must hold after a soak. Each thing that is wrong is a pair of its kind and its details."""

import json
import re
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

from tests.benchmarks.soak_callers import PREAMBLE, numbers_in
from tests.observe import eventually, shown_text, sql

KINDS = ("lost", "repeated", "unapproved", "stuck", "garbled", "leaked")
UNSURE = re.compile("outcome of this call is unknown|gave no result in")
_LEFT_OVER = """
    SELECT 'run ' || id || ' is ' || status AS what FROM runs WHERE finished_at IS NULL
    UNION ALL SELECT 'run ' || run || ' has a call open' FROM calls
    UNION ALL SELECT 'run ' || run || ' is in the outbox' FROM outbox
    UNION ALL SELECT 'decision ' || id || ' is pending' FROM decisions WHERE status = 'pending'
    UNION ALL SELECT 'batch ' || id || ' is not at rest' FROM batches WHERE finished_at IS NULL
"""
_BROKEN_STREAMS = """
    SELECT run FROM events GROUP BY run
    HAVING count(*) <> max(n) OR count(*) FILTER (WHERE type = 'run.finished') <> 1
"""
_EVENTS = """
    SELECT run, json_agg(json_build_object('type', type, 'data', data) ORDER BY n) AS events
    FROM events WHERE type LIKE 'text.%' OR type IN ('tool.called', 'tool.result')
    GROUP BY run
"""


def audit_ledger(jobs, effects):
    repeated = [("repeated", f"{name}, {n} times") for name, n in effects.items() if n > 1]
    return repeated + [fault for job in jobs for fault in audit_job(job, effects)]


def audit_job(job, effects):
    if len(job.ids) > 1:
        yield "repeated", f"job {job.number} started {sorted(job.ids)}"
    status = job.run and job.run["status"]
    was_stopped = job.deleted or (job.fate, status) == ("cancel", "cancelled")
    for call in job.calls:
        name = call.arguments["name"]
        if call.tool == "act_if_approved" and effects[name] and (was_stopped or not job.approve):
            yield "unapproved", f"{name} took effect {effects[name]} times"
    if was_stopped:
        return
    if status != "succeeded":
        kind = "lost" if status in ("failed", "cancelled") else "stuck"
        yield kind, f"job {job.number}: {job.run}"
        return
    for call, result in zip(job.calls, json.loads(job.run["output"]), strict=True):
        name = call.arguments["name"]
        if call.tool == "act_if_approved" and not job.approve:
            if "denied" not in result:
                yield "lost", f"{name} was denied, and the model was told: {result}"
        elif result == f"did {name}":
            if not effects[name]:
                yield "lost", f"{name} was said to be done, and is not in the ledger"
        elif result != f"saw {name}" and not UNSURE.search(result):
            yield "lost", f"{name}: {result}"


def audit_stream(job, events):
    """A client that follows the run must see each reply and each call once, and in order."""
    text = shown_text([SimpleNamespace(**event) for event in events])
    calls = sum(event["type"] == "tool.called" for event in events)
    if (text, calls) != (PREAMBLE * len(job.rounds) + job.run["output"], len(job.calls)):
        yield "garbled", f"job {job.number} showed {calls} calls and {text!r}"
    open_calls = 0
    for event in events:
        open_calls += {"tool.called": 1, "tool.result": -1}.get(event["type"], 0)
        if open_calls and event["type"] == "text.delta":
            yield "garbled", f"job {job.number} streamed {event['data']} while its calls were open"


async def audit_store(jobs, callers, url):
    with suppress(TimeoutError):
        await eventually(lambda: not sql(url, _LEFT_OVER), seconds=60)
    found = [("stuck", row["what"]) for row in sql(url, _LEFT_OVER)]
    found += [("lost", f"events of {row['run']}") for row in sql(url, _BROKEN_STREAMS)]
    found += audit_runs(jobs, callers.retries, url)
    events = {row["run"]: row["events"] for row in sql(url, _EVENTS)}
    sessions = {}
    for job in jobs:
        if not job.fate and job.run and job.run["status"] == "succeeded":
            found += audit_stream(job, events.get(job.run["id"], []))
            sessions.setdefault((job.tenant, job.session), []).append(job.input)
    for (tenant, session), inputs in sessions.items():
        messages = await callers.get(tenant, f"/v1/sessions/{session}/messages?user=ann")
        said = [it["content"] for it in messages["items"] if it["role"] == "user"]
        if any(jobs[number].tenant != tenant for number in numbers_in(" ".join(said))):
            found.append(("leaked", f"the history of {tenant}'s {session} is {said}"))
        elif Counter(said) != Counter(inputs):
            found.append(("lost", f"the history of {tenant}'s {session} is {said}"))
    return found


def audit_runs(jobs, retries, url):
    """Outside batches, the stored runs are those that callers were told of and did not delete."""
    stored = set()
    for row in sql(url, "SELECT id, tenant, input FROM runs WHERE NOT chore"):
        job = jobs[numbers_in(row["input"])[0]]
        if row["tenant"] != job.tenant:
            yield "leaked", f"job {job.number} ran in {row['tenant']}"
        if job.fate != "batch":
            stored.add(row["id"])
    told = retries | {id for job in jobs if not job.deleted for id in job.ids}
    yield from (("lost", id) for id in told - stored)
    yield from (("repeated", f"{id} is stored, and should not be") for id in stored - told)
