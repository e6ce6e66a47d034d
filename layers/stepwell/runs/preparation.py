"""The queries of `routing/`, which prepares a run for its first step.

Preparing a run means reading its attachments, checking its input and choosing its agent.
"""

from typing import cast

from stepwell.event_types import RUN_ROUTED, RunRouted
from stepwell.jobs import Ticket
from stepwell.runs.agent_match import Choice
from stepwell.runs.events import emit
from stepwell.runs.row import RunRow
from stepwell.store.database import Row, Scope, as_json
from stepwell.text import Json

_TURNS = """
    SELECT coalesce(handed_to, agent) AS agent, input, output,
        handed_to IS NOT NULL OR status = 'waiting' AS expects_reply
    FROM runs
    WHERE user_id = %s AND session = %s AND agent IS NOT NULL
        AND (turn IS NOT NULL OR status = 'waiting')
    ORDER BY created_at DESC LIMIT 3
"""
_UNSCREENED = """
    SELECT * FROM runs WHERE id = %s AND epoch = %s AND status = 'running'
        AND unscreened IS NOT NULL
"""
_EXTEND = """
    UPDATE runs SET due_at = greatest(due_at, now() + make_interval(secs => %s))
    WHERE id = %s AND status = 'running'
"""
_LEASE = """
    UPDATE runs SET due_at = now() + make_interval(secs => %s)
    WHERE id = %s AND epoch = %s AND status = 'running' AND agent IS NULL RETURNING *
"""


async def mark_attachments_read(tx: Scope, run_id: str) -> None:
    await tx.rows("UPDATE runs SET unread = false WHERE id = %s", run_id)


async def unscreened_run(scope: Scope, ticket: Ticket) -> RunRow | None:
    """Return the run if this execution is current and the input has yet to pass its guardrails."""
    return cast(RunRow | None, await scope.row(_UNSCREENED, ticket["run"], ticket["epoch"]))


async def extend_lease(scope: Scope, run_id: str, seconds: float) -> None:
    """Keep the watchdog from restarting the run for at least this long."""
    await scope.rows(_EXTEND, seconds, run_id)


async def accept_input(tx: Scope, run_id: str, *, input: str, supplied: Json | None) -> None:
    """Store a locked run's input as its guardrails left it, and drop the unchecked copy."""
    sql = "UPDATE runs SET input = %s, supplied = %s, unscreened = NULL WHERE id = %s"
    await tx.rows(sql, input, as_json(supplied), run_id)


async def recent_turns(scope: Scope, run: RunRow) -> list[Row]:
    """Return the last three turns of the run's session, newest first."""
    return await scope.rows(_TURNS, run["user_id"], run["session"])


async def lease_for_routing(scope: Scope, ticket: Ticket, seconds: float) -> RunRow | None:
    """Hold the watchdog off while models choose an agent. Return None if no choice is needed."""
    return cast(RunRow | None, await scope.row(_LEASE, seconds, ticket["run"], ticket["epoch"]))


async def record_prompts(scope: Scope, run_id: str, used: Json) -> None:
    """Add to the run's record of the prompts that it has used."""
    sql = "UPDATE runs SET prompts = prompts || %s::jsonb WHERE id = %s"
    await scope.rows(sql, as_json(used), run_id)


async def set_agent(tx: Scope, run_id: str, choice: Choice) -> None:
    """Give a locked run its agent, and emit `run.routed`."""
    await tx.rows("UPDATE runs SET agent = %s WHERE id = %s", choice.agent, run_id)
    data = RunRouted(agent=choice.agent, method=choice.method, reason=choice.reason)
    await emit(tx, run_id, RUN_ROUTED, data)
