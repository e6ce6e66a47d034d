"""A retry or a fork: a new run in its source's session, which starts with part of its journal.

It is started like any other run, so every limit holds, and filled in before that start commits.
"""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

from pydantic import PrivateAttr

from stepwell.errors import Conflict
from stepwell.guardrails.applying import WITHHELD
from stepwell.runs import rewinding
from stepwell.runs.platform import Platform
from stepwell.runs.start import RunRequest
from stepwell.runs.steps import Line, read_journal
from stepwell.runs.views import no_such_run
from stepwell.store.database import Row, Scope, as_json
from stepwell.store.definitions import Revision

_SOURCE = """
    SELECT *, EXISTS (SELECT FROM attachments WHERE run = runs.id AND unread) AS lacks_files
    FROM runs WHERE id = %s
"""
_INHERIT = """
    UPDATE runs new SET
        retry_of = CASE WHEN %(retry)s THEN old.id END,
        fork_of = CASE WHEN NOT %(retry)s THEN old.id END,
        keyed_by = CASE WHEN %(retry)s THEN coalesce(old.keyed_by, old.id) END,
        revision = CASE WHEN %(latest)s THEN new.revision ELSE coalesce((
            -- The source tried newer definitions, which did not fit what it had copied.
            SELECT revision FROM runs
            WHERE id = old.retry_of AND old.error ->> 'code' = 'strategy_changed'
        ), old.revision) END,
        context = (old.context::jsonb || new.context::jsonb)::json,
        strategy = old.strategy, attachments = old.attachments, by_end_user = old.by_end_user,
        turns_seen = old.turns_seen, summary_seen = old.summary_seen,
        reply_to = CASE WHEN %(retry)s THEN old.reply_to END,
        budget = coalesce(new.budget, old.budget),
        handed_to = CASE WHEN %(handed)s THEN old.handed_to END,
        entries = %(count)s, copied = %(count)s, recap = %(recap)s, limits = %(limits)s
    FROM runs old WHERE new.id = %(run)s AND old.id = %(source)s
"""
# The source's words have passed its own guardrails, but not those of newer definitions.
_WORDS = """
    UPDATE runs new SET (input, supplied, unscreened) = (
        SELECT CASE WHEN again THEN new.input ELSE old.input END,
            CASE WHEN NOT again THEN old.supplied END,
            CASE WHEN again THEN json_build_object('input', old.input, 'supplied', old.supplied) END
        FROM (
            SELECT %(latest)s AND new.revision <> old.revision AND new.unscreened IS NOT NULL
        ) due (again)
    ) FROM runs old WHERE new.id = %(run)s AND old.id = %(source)s
"""
_COPY = """
    WITH entries AS (
        INSERT INTO journal (run, n, key, kind, fingerprint, outcome, span, at)
        SELECT %(run)s, row_number() OVER (ORDER BY n), key, kind, fingerprint, outcome, span, at
        FROM journal WHERE run = %(source)s AND key = ANY (%(keys)s)
    ), long_results AS (
        INSERT INTO results (run, key, content)
        SELECT %(run)s, key, content FROM results WHERE run = %(source)s AND key = ANY (%(keys)s)
    ), quoted AS (
        INSERT INTO quotations (run, key, note)
        SELECT %(run)s, key, note FROM quotations WHERE run = %(source)s
    ), changes_made AS (
        INSERT INTO receipts (run, key, result)
        SELECT %(run)s, key, result FROM receipts WHERE run = %(source)s AND %(retry)s
    ), doubts AS (
        INSERT INTO cut_calls (run, key, fingerprint, begun, verdict, inherited, made_by)
        SELECT %(run)s, key, fingerprint, true, verdict, true, made_by FROM cut_calls
        WHERE run = %(source)s AND begun AND %(retry)s
    )
    -- The journal knows a strategy's note by its number. No step has the token 0.
    INSERT INTO notes (run, n, key, token, name, text, append) OVERRIDING SYSTEM VALUE
    SELECT %(run)s, n, key, token * 0, name, text, append FROM notes
    WHERE run = %(source)s AND (key = ANY (%(keys)s) OR token IS NULL AND %(retry)s)
"""


class _Repeated(RunRequest):
    _sequel: str = PrivateAttr("")

    def digest(self) -> str:
        return hashlib.sha256(self._sequel.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Sequel:
    source: Row
    step: int | None  # Where a fork leaves its source. None for a retry.
    latest: bool  # It takes today's definitions, and not its source's.
    today: Revision

    @classmethod
    async def of(
        cls,
        platform: Platform,
        scope: Scope,
        run_id: str,
        step: int | None,
        latest: bool,
        *,
        for_batch: bool = False,
    ) -> Self:
        """A batch also retries a run that gave a partial answer, or whose events have expired."""
        if not (source := await scope.row(_SOURCE, run_id)):
            raise no_such_run(run_id)
        if problem := _obstacle(source, is_retry=step is None, for_batch=for_batch):
            raise Conflict(f"{run_id} {problem}.", code="not_repeatable")
        return cls(source, step, latest, await platform.definitions.latest(scope.name))

    def request(self) -> RunRequest:
        """All that a caller needs a right to ask for."""
        run = self.source
        same = ("input", "agent", "session", "output_schema", "strategy", "model", "evaluation")
        fields: dict[str, Any] = {name: run[name] for name in (*same, "background")}
        request = _Repeated(**fields, user=run["user_id"] or None, prompts=run["pinned_prompts"])
        request._sequel = f"{run['id']} {self.step} {self.latest}"
        return request

    def agents(self, allowed: list[str] | None) -> list[str] | None:
        """Those that both its source and its caller may reach."""
        theirs: list[str] | None = self.source["agents"]
        if theirs is None or allowed is None:
            return allowed if theirs is None else theirs
        return [name for name in theirs if name in allowed]

    async def fill_in(self, tx: Scope, run_id: str) -> None:
        """The session is locked, so the source is neither deleted nor retried meanwhile."""
        source = self.source["id"]
        if not await tx.row("SELECT id FROM runs WHERE id = %s", source):
            raise no_such_run(source)
        kept = await self._kept(tx)
        events = await tx.rows("SELECT type, data FROM events WHERE run = %s ORDER BY n", source)
        agent = self.today.agents.get(self.source["agent"])
        members = {name: it.limits.stated() for name, it in self.today.agents.items()}
        both = {"run": run_id, "source": source, "retry": self.step is None}
        await tx.rows(_COPY, **both, keys=[line.key for line in kept])
        await tx.rows(_WORDS, run=run_id, source=source, latest=self.latest)
        await tx.rows(
            _INHERIT,
            **both,
            latest=self.latest,
            count=len(kept),
            handed=any(line.span.get("name") == "note_handoff" for line in kept),
            recap=as_json(self._recap(kept, events) or None),
            limits=as_json(agent and agent.limits.model_dump(mode="json") | {"members": members}),
        )

    def _recap(self, kept: list[Line], events: list[Row]) -> list[rewinding.Told]:
        untold = [{"type": type, "data": data} for type, data in self.source["recap"] or []]
        return list(rewinding.recap(kept, untold or events))

    async def _kept(self, tx: Scope) -> list[Line]:
        source = self.source["id"]
        lines = await read_journal(tx, source)
        if self.step is not None:
            return rewinding.before_step(lines, self.step)
        # A second retry would not know what the first had done.
        if retry := await tx.value("SELECT id FROM runs WHERE retry_of = %s", source):
            raise Conflict(f"{source} has been retried, as {retry}.", code="already_retried")
        calls = await tx.rows("SELECT key, begun, inherited FROM cut_calls WHERE run = %s", source)
        late = {line.key for line in lines if line.is_late}
        cut = {call["key"] for call in calls if not call["inherited"]} - late
        begun = [call["key"] for call in calls if call["begun"]]
        code = self.source["error"] and self.source["error"]["code"]
        if self.source["partial"]:
            code = "partial"  # No entry has this code, so every failed entry counts as a cause.
        return rewinding.before_failure(lines, cut, code, begun)


def _obstacle(run: Row, *, is_retry: bool, for_batch: bool) -> str | None:
    is_unfinished = run["status"] in ("failed", "cancelled") or (for_batch and run["partial"])
    if is_retry and not is_unfinished:
        return f"has neither failed nor been cancelled: its status is {run['status']}"
    if run["chore"] or (run["strategy"] and run["strategy"]["name"].startswith("_")):
        return "is not a turn of a conversation. Ask for its work again instead"
    if run["input"] == WITHHELD:
        return "has an input that has not passed its guardrails. Start a new run"
    if run["lacks_files"]:
        return "has attachments that were never read. Start a new run"
    if run["events_expired"] and not for_batch:
        return "is so old that its events have expired. Start a new run"
    return None
