"""Messages that join an unfinished run of their session, instead of starting a run.

A message either answers the run's `ask_user` question or, with `if_busy: steer`, is shown to the
model before its next call. It is stored with the columns of the run that it would have started. A
step reads it, after the input guardrails, in `engine/inbox.py`. If the run ends or parks first, the
same commit queues that other run, so no message is lost.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, cast

from psycopg.types.json import Json as JsonParameter

from stepwell.access import contexts
from stepwell.event_types import RUN_WAITING, TEXT_DONE, TEXT_RESET
from stepwell.guardrails.pipeline import in_force
from stepwell.runs import decisions, lifecycle
from stepwell.runs.events import last_event_id
from stepwell.runs.platform import Platform
from stepwell.runs.request import RunRequest
from stepwell.runs.row import RunRow, is_internal
from stepwell.runs.views import DeciderView, Joined
from stepwell.store.database import Row, Scope, as_json
from stepwell.store.definitions import Revision
from stepwell.store.ids import new_id

ASK_USER = "ask_user"

# These fields of a request say nothing about how its run is to work, or are compared separately.
_NOT_SETTINGS = frozenset({"input", "session", "user", "if_busy", "agent", "context", "metadata"})

_LOCK_SESSION = "SELECT true FROM sessions WHERE user_id = %s AND id = %s FOR NO KEY UPDATE"
# Each run comes with its first pending question, in the order of the run's `pending`.
_UNFINISHED = f"""
    SELECT r.*, metadata_of(r.id) AS metadata, (
        SELECT json_build_object('id', id, 'key', key) FROM decisions
        WHERE run = r.id AND status = 'pending' AND expires_at > clock_timestamp()
            AND kind = 'question' AND tool = '{ASK_USER}'
        ORDER BY string_to_array(key, '.')::int[] LIMIT 1
    ) AS question, coalesce(reply_to, (
        SELECT max(own_run ->> 'reply_to') FROM run_messages WHERE run = r.id
    )) AS reply_queue
    FROM runs r WHERE user_id = %s AND session = %s AND turn IS NULL ORDER BY created_at
"""
_INSERT = """
    INSERT INTO run_messages (
        id, run, user_id, idempotency_key, request_digest, answers, after_event, revision, text,
        own_run
    ) VALUES (
        %(id)s, %(run)s, %(user_id)s, %(idempotency_key)s, %(request_digest)s, %(answers)s,
        %(after_event)s, %(revision)s, %(text)s, %(own_run)s
    )
"""
# Whoever adds a message has a part in the request, and so may not approve it for a group.
_ADD_REQUESTER = "UPDATE runs SET requested_by = requested_by || %s::text[] WHERE id = %s"
_JOINED = """
    SELECT id AS message, CASE WHEN answers IS NULL THEN 'steer' ELSE 'answer' END AS kind,
        after_event AS after
    FROM run_messages
    WHERE run = %s AND request_digest = %s AND idempotency_key IS NOT DISTINCT FROM %s
    ORDER BY created_at DESC LIMIT 1
"""
_SET_ANSWER = """
    WITH answered AS (
        UPDATE calls SET verdict = (verdict::jsonb || %(answer)s::jsonb)::json
        WHERE run = %(run)s AND key = %(key)s RETURNING verdict
    )
    UPDATE decisions SET verdict = answered.verdict FROM answered WHERE id = (
        SELECT max(id) FROM decisions WHERE run = %(run)s AND key = %(key)s
    )
"""


@dataclass(frozen=True)
class Unread:
    """A message that no step has read. Its text has not passed the guardrails."""

    id: str
    text: str
    revision: int
    answers: str | None  # The key of the call whose question it answers, if it answers one.


@dataclass(frozen=True)
class Sender:
    """Marks a request's input as something that a person typed, which may answer a question.

    Attributes:
        caller: The caller, who is recorded as having answered.
        resent: The fields that the sender's protocol repeats with every message of a conversation.
            They are not compared with the run's.
    """

    caller: DeciderView | None = None
    resent: Collection[str] = ()


class _Candidate(RunRow):
    metadata: dict[str, str]
    question: Row | None  # The `id` and `key` of its first pending `ask_user` question.
    reply_queue: str | None  # Its `reply_to`, or the one that it gets by reading its messages.


async def lock_session(tx: Scope, request: RunRequest) -> bool:
    """Lock the request's session, so that its runs keep their status. Return whether it exists."""
    return bool(await tx.value(_LOCK_SESSION, request.user or "", request.session))


async def join(
    platform: Platform,
    tx: Scope,
    request: RunRequest,
    *,
    columns: Row,
    revision: Revision,
    sender: Sender | None,
) -> str | None:
    """Add the request's input to a run of its locked session, and return that run's id.

    `columns` are those of the run that the request would start. Returns None, having done nothing,
    if it must start that run after all.
    """
    rows = await tx.rows(_UNFINISHED, columns["user_id"], columns["session"])
    for run in _in_order_of_choice(cast(list[_Candidate], rows), request, sender):
        question = run["question"] if sender else None
        context = await contexts.unseal(platform.host, tx.name, run["context"])
        resent = sender.resent if sender else ()
        if not _asks_for_the_same(request, run, columns=columns, context=context, resent=resent):
            continue
        if not (question or _may_steer(request, run, columns=columns, context=context)):
            continue
        locked = await lifecycle.lock(tx, run["id"])
        answers = question["key"] if question else None
        await _store(tx, run, request, columns=columns, answers=answers)
        if sender and question:
            # An answer that guardrails may have to check is shown only as the call's result.
            is_guarded = in_force(revision.config, revision.agents.values(), "input")
            is_shown = run["revision"] == revision.number and not is_guarded
            answer = request.input if is_shown else None
            await decisions.answer_locked(
                platform, tx, locked, question["id"], answer=answer, by=sender.caller
            )
        return run["id"]
    return None


def _in_order_of_choice(
    runs: list[_Candidate], request: RunRequest, sender: Sender | None
) -> list[_Candidate]:
    """Return the working run if the request steers, and then the newest runs that ask."""
    asking = [run for run in reversed(runs) if sender and run["question"]]
    if request.if_busy != "steer":
        return asking
    working = [run for status in ("running", "queued") for run in runs if run["status"] == status]
    return [*working[:1], *asking]


def _asks_for_the_same(
    request: RunRequest, run: _Candidate, *, columns: Row, context: Row, resent: Collection[str]
) -> bool:
    """Whether the run already has all that the request states, so that joining it drops nothing."""
    supplied = run["unscreened"]["supplied"] if run["unscreened"] else run["supplied"]
    settings = {**run, **(supplied or {}), "prompts": run["pinned_prompts"]}
    fields = RunRequest.model_fields.keys() - _NOT_SETTINGS - set(resent)
    stated = request.model_dump(include=fields, exclude_defaults=True)
    if request.strategy:
        stated["strategy"] = request.strategy.model_dump()
    return (
        all(settings.get(name) == value for name, value in stated.items())
        and request.agent in (None, run["agent"], run["handed_to"])
        and all(name in context and context[name] == it for name, it in request.context.items())
        and request.metadata.items() <= run["metadata"].items()
        and request.evaluation == run["evaluation"]
        and (not run["reply_queue"] or columns["reply_to"] in (None, run["reply_queue"]))
        and not is_internal(run)
    )


def _may_steer(request: RunRequest, run: RunRow, *, columns: Row, context: Row) -> bool:
    """Whether the run can do no more for the sender than a run of the sender's own could."""
    agents, by_end_user = columns["agents"], columns["by_end_user"]
    if run["batch"] or (by_end_user and not run["by_end_user"]):
        return False
    if agents is not None and (run["agents"] is None or not set(run["agents"]) <= set(agents)):
        return False
    return context == request.context or not (by_end_user or agents is not None)


async def _store(
    tx: Scope, run: RunRow, request: RunRequest, *, columns: Row, answers: str | None
) -> None:
    own_run: dict[str, Any] = {
        name: value.obj if isinstance(value, JsonParameter) else value
        for name, value in columns.items()
    }
    # The key stays with the message. The context's values are copied from the run if they are
    # needed, so that encrypted values are kept in one place.
    own_run |= {"idempotency_key": None, "context": list(request.context)}
    own_run |= {"attachments": [], "unread": False, "metadata": request.metadata}
    await tx.rows(
        _INSERT,
        id=new_id("msg"),
        run=run["id"],
        user_id=run["user_id"],
        idempotency_key=columns["idempotency_key"],
        request_digest=columns["request_digest"],
        answers=answers,
        after_event=await last_event_id(tx, run["id"], RUN_WAITING, TEXT_DONE, TEXT_RESET),
        revision=columns["revision"],
        text=request.input,
        own_run=as_json(own_run),
    )
    if not set(columns["requested_by"]) <= set(run["requested_by"]):
        await tx.rows(_ADD_REQUESTER, columns["requested_by"], run["id"])


async def forward_all(tx: Scope, run: RunRow) -> None:
    """Turn the unread messages of this run's locked session into queued runs."""
    # A step locks its run before it marks a message as read, so this takes the same order.
    sql = """SELECT forward_messages(id) FROM (
                 SELECT id FROM runs WHERE user_id = %s AND session = %s AND turn IS NULL
                 FOR NO KEY UPDATE
             ) AS locked"""
    await tx.rows(sql, run["user_id"], run["session"])


async def how_joined(
    scope: Scope, run_id: str, request: RunRequest, *, idempotency_key: str | None
) -> Joined | None:
    """Return how this request was added to the run, or None if the request started the run."""
    if request.session is None:
        return None
    row = await scope.row(_JOINED, run_id, request.digest(), idempotency_key)
    return Joined.model_validate(row) if row else None


async def was_answered(scope: Scope, run_id: str) -> bool:
    """Whether a message has answered one of the run's questions."""
    sql = "SELECT true FROM run_messages WHERE run = %s AND answers IS NOT NULL LIMIT 1"
    return bool(await scope.value(sql, run_id))


async def unread(scope: Scope, run_id: str) -> list[Unread]:
    return [Unread(**it) for it in await scope.value("SELECT unread_messages(%s)", run_id)]


async def set_answer(scope: Scope, run_id: str, *, key: str, text: str) -> None:
    """Give a call the answer to its question, as the guardrails left it."""
    await scope.rows(_SET_ANSWER, run=run_id, key=key, answer=as_json({"answer": text}))
