"""The chores of long-term memory. Only the end of a run starts one, so nothing polls."""

from stepwell.memory.facts.crowding import next_to_review
from stepwell.memory.facts.places import writable
from stepwell.runs.chores import start_chore
from stepwell.runs.platform import Platform
from stepwell.store.database import Row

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
