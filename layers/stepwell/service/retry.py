"""A retry or a fork: a new run in its source's session, which starts with part of its journal.

It is started like any other run, so every limit holds, and filled in before that start commits.
"""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import PrivateAttr

from stepwell.errors import Conflict, RequestError
from stepwell.guardrails.pipeline import WITHHELD
from stepwell.runs.copies import SourceRun, copy_run, find_retry, read_source
from stepwell.runs.entries import STEP_KINDS, Line, read_journal
from stepwell.runs.events import read_events
from stepwell.runs.platform import Platform
from stepwell.runs.queries import run_exists
from stepwell.runs.row import is_internal
from stepwell.runs.start import RunRequest
from stepwell.runs.views import no_such_run
from stepwell.store.database import Row, Scope
from stepwell.store.definitions import Revision

TypeAndData = tuple[str, dict[str, Any]]
_BAD_REPLIES = ("invalid_output", "content_filtered")
_EVENT_CHARACTERS = 2000  # Of a result, as in `record_outcome`.


# Which of a journal's entries a new run starts with, and the events that tell of them.


def before_step(lines: list[Line], step: int) -> list[Line]:
    if not any(line.n == step and line.kind in STEP_KINDS for line in lines):
        raise RequestError(f"step: this run has no step {step}.", code="unknown_step")
    return [line for line in lines if line.n < step]


def before_failure(
    lines: list[Line], cut: Collection[str], code: str | None, begun: Collection[str] = ()
) -> list[Line]:
    """Without the calls that were cut short, what failed the run, and what came of that.

    A failure stays if a tool call came of it that finished or had `begun`. Else that call might be
    made again under another key, with no word that it may have taken effect.
    """
    lines = [line for line in lines if line.key not in cut]
    calls = [line for line in lines if line.kind == "tool" and not line.error_code]
    calls += [Line(sys.maxsize, key, "tool", {}, {}, datetime.now(UTC)) for key in begun]
    undone = [it for it in _causes(lines, code) if not any(call.follows(it) for call in calls)]
    return [line for line in lines if not any(line is it or line.follows(it) for it in undone)]


def _causes(lines: list[Line], code: str | None) -> list[Line]:
    if code is None:
        return []
    if same := [line for line in lines if line.error_code == code]:
        return same
    if code in _BAD_REPLIES:
        return [line for line in lines if line.kind == "model"][-1:]
    return [line for line in lines if line.error_code]


def _late_result(line: Line) -> dict[str, Any]:
    """The source's event says that the outcome is unknown, but the tool has since returned."""
    content = line.outcome["content"]
    return {
        "content": content[:_EVENT_CHARACTERS],
        "truncated": len(content) > _EVENT_CHARACTERS,
        "is_error": line.outcome["is_error"],
    }


def recap(kept: list[Line], events: list[Row]) -> Iterator[TypeAndData]:
    """The source's own events, so that whoever follows the new run hears the whole of it."""
    by_key: dict[str, list[TypeAndData]] = defaultdict(list)
    by_call: dict[str, list[TypeAndData]] = defaultdict(list)
    for event in events:
        type, data = event["type"], event["data"]
        if "key" in data:
            by_key[str(data["key"])].append((type, data))
        elif type in ("tool.called", "tool.result"):
            by_call[data["id"]].append((type, data))
    spoken = "".join(it["data"]["text"] for it in events if it["type"] == "text.delta")
    for line in kept:
        match line.kind:
            case "model" if line.outcome.get("aloud"):
                if (text := line.outcome["reply"].get("text")) and text in spoken:
                    yield from [("text.delta", {"text": text}), ("text.done", {})]
            case "tool":
                for type, data in by_call.pop(line.outcome.get("call_id", ""), []):
                    is_outdated = line.is_late and type == "tool.result"
                    yield type, (data | _late_result(line) if is_outdated else data)
            case "event":
                yield from by_key[line.key][:1]
            case "abandon" if prefix := line.span.get("name"):  # It ended these served calls.
                for given_up in (it for it in kept if it.key.startswith(prefix)):
                    yield from by_key[given_up.key][1:]


class _Repeated(RunRequest):
    _identity: str = PrivateAttr("")

    def digest(self) -> str:
        return hashlib.sha256(self._identity.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Continuation:
    source: SourceRun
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
        source = await read_source(scope, run_id)
        if problem := _obstacle(source, is_retry=step is None, for_batch=for_batch):
            raise Conflict(f"{run_id} {problem}.", code="not_repeatable")
        return cls(source, step, latest, await platform.definitions.latest(scope.name))

    def request(self) -> RunRequest:
        """All that a caller needs a right to ask for."""
        run: Row = dict(self.source)
        same = ("input", "agent", "session", "output_schema", "strategy", "model", "evaluation")
        fields: dict[str, Any] = {name: run[name] for name in (*same, "background")}
        request = _Repeated(**fields, user=run["user_id"] or None, prompts=run["pinned_prompts"])
        request._identity = f"{run['id']} {self.step} {self.latest}"
        return request

    def agents(self, allowed: list[str] | None) -> list[str] | None:
        """Those that both its source and its caller may reach."""
        theirs = self.source["agents"]
        if theirs is None or allowed is None:
            return allowed if theirs is None else theirs
        return [name for name in theirs if name in allowed]

    async def fill_in(self, tx: Scope, run_id: str) -> None:
        """The session is locked, so the source is neither deleted nor retried meanwhile."""
        source = self.source["id"]
        if not await run_exists(tx, source):
            raise no_such_run(source)
        kept = await self._kept(tx)
        events = await read_events(tx, source)
        agent = self.today.agents.get(self.source["agent"] or "")
        members = {name: it.limits.stated() for name, it in self.today.agents.items()}
        await copy_run(
            tx,
            source=source,
            run_id=run_id,
            is_retry=self.step is None,
            latest=self.latest,
            keys=[line.key for line in kept],
            keeps_handoff=any(line.span.get("name") == "note_handoff" for line in kept),
            recap=self._recap(kept, events),
            limits=agent.limits.model_dump(mode="json") | {"members": members} if agent else None,
        )

    def _recap(self, kept: list[Line], events: list[Row]) -> list[TypeAndData]:
        untold = [{"type": type, "data": data} for type, data in self.source["recap"] or []]
        return list(recap(kept, untold or events))

    async def _kept(self, tx: Scope) -> list[Line]:
        source = self.source["id"]
        lines = await read_journal(tx, source)
        if self.step is not None:
            return before_step(lines, self.step)
        # A second retry would not know what the first had done.
        if retry := await find_retry(tx, source):
            raise Conflict(f"{source} has been retried, as {retry}.", code="already_retried")
        calls = await tx.rows("SELECT key, begun, inherited FROM cut_calls WHERE run = %s", source)
        late = {line.key for line in lines if line.is_late}
        cut = {call["key"] for call in calls if not call["inherited"]} - late
        begun = [call["key"] for call in calls if call["begun"]]
        code = self.source["error"]["code"] if self.source["error"] else None
        if self.source["partial"]:
            code = "partial"  # No entry has this code, so every failed entry counts as a cause.
        return before_failure(lines, cut, code, begun)


def _obstacle(run: SourceRun, *, is_retry: bool, for_batch: bool) -> str | None:
    is_unfinished = run["status"] in ("failed", "cancelled") or (for_batch and run["partial"])
    if is_retry and not is_unfinished:
        return f"has neither failed nor been cancelled: its status is {run['status']}"
    if is_internal(run):
        return "is not a turn of a conversation. Ask for its work again instead"
    if run["input"] == WITHHELD:
        return "has an input that has not passed its guardrails. Start a new run"
    if run["lacks_files"]:
        return "has attachments that were never read. Start a new run"
    if run["events_expired"] and not for_batch:
        return "is so old that its events have expired. Start a new run"
    return None
