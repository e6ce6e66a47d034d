"""A new run's row. Inserting it locks its session, which is made if need be."""

from collections.abc import Sequence

from stepwell.guardrails.applying import WITHHELD, in_force
from stepwell.memory.attachments.store import File
from stepwell.runs.run_request import RunRequest
from stepwell.runs.vetting import named_agent, possible_agents
from stepwell.store.database import Row, Scope, as_json
from stepwell.store.definitions import Revision
from stepwell.store.ids import new_id

_INSERT = """
    WITH locked AS (
        INSERT INTO sessions (user_id, id, last_run, chore)
        VALUES (%(user_id)s, %(session)s, %(id)s, %(chore)s)
        ON CONFLICT (tenant, user_id, id) DO UPDATE SET last_run = %(id)s, updated_at = now()
        RETURNING user_id, id
    )
    INSERT INTO runs (
        id, user_id, session, idempotency_key, request_digest,
        revision, agent, agents, strategy, model, pinned_prompts,
        input, supplied, unscreened, context, output_schema,
        attachments, unread, priority, background, budget,
        evaluation, chore, chore_of, reply_to, traceparent, by_end_user
    ) SELECT
        %(id)s, user_id, id, %(idempotency_key)s, %(request_digest)s,
        %(revision)s, %(agent)s, %(agents)s::text[], %(strategy)s, %(model)s, %(pinned_prompts)s,
        %(input)s, %(supplied)s, %(unscreened)s, %(context)s, %(output_schema)s,
        %(attachments)s::text[], %(unread)s, %(priority)s, %(background)s, %(budget)s,
        %(evaluation)s, %(chore)s, %(chore_of)s, %(reply_to)s, %(traceparent)s, %(by_end_user)s
    FROM locked
"""


def row_for(revision: Revision, request: RunRequest, files: Sequence[File], *, chore: bool) -> Row:
    """The columns that follow from the request."""
    return {
        "id": new_id("run"),
        "epoch": 0,
        "user_id": request.user or "",
        "session": request.session or new_id("ses"),
        "request_digest": request.digest(),
        "revision": revision.number,
        "agent": named_agent(revision, request),
        "strategy": as_json(request.strategy and request.strategy.model_dump()),
        "model": request.model,
        "pinned_prompts": as_json(request.prompts or None),
        "output_schema": as_json(request.output_schema),
        "attachments": [file.id for file in files],
        "unread": any(file.unread for file in files),
        "priority": request.priority,
        "evaluation": request.evaluation,
        "chore": chore,
        **_words(revision, request, chore),
    }


async def insert(tx: Scope, run: Row) -> None:
    await tx.rows(_INSERT, **run)


def _words(revision: Revision, request: RunRequest, chore: bool) -> Row:
    """Under a guardrail, what the caller said is kept aside until it has passed."""
    text, supplied = request.input, request.stored()
    if chore or not in_force(revision.config, possible_agents(revision, request), "input"):
        return {"input": text, "supplied": as_json(supplied), "unscreened": None}
    sent = {"input": text, "supplied": supplied}
    return {"input": WITHHELD, "supplied": None, "unscreened": as_json(sent)}
