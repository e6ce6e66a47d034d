"""Checks that a replay keeps the platform's guarantees and matches the real run."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stepwell.runs.views import RunView
from stepwell_infra.crashtest.final_state import FinalState, shown_text
from stepwell_infra.crashtest.recording import Recording, Request
from stepwell_infra.crashtest.report import Code, Finding, UnknownOutcome

_UNKNOWN = "The outcome of this call is unknown"
_CUT_SHORT = "The run was cancelled after this call had started"
_NOT_MADE = "so this call was not made."
_CALL_EVENTS = ("tool.called", "tool.result")
_NOUNS = {
    "model": "a model call",
    "tool": "a tool call",
    "approval": "a tool call",
    "lookup": "a look-up",
    "random": "a random draw",
    "clock": "a clock read",
    "event": "an event",
    "steer": "a message from the user",
}
_IF_SAFE = (
    "If running it twice does no harm, or it passes its idempotency key on to whatever it calls,\n"
    "mark it idempotent: `@tool(idempotent=True)`, `idempotent: true` or MCP's `idempotentHint`.\n"
    "For a tool of an agent's `code`, list it under `idempotent` in the agent's file."
)
_IF_NOT = "\nIf not, set `unknown_outcome: person` on the agent, so that someone checks."
# An excerpt starts `_BEFORE` characters before the difference, and is `_WIDTH` characters long.
_BEFORE, _WIDTH = 30, 80


@dataclass(frozen=True)
class Verdict:
    recording: Recording
    first: FinalState
    again: FinalState
    unrecorded: Request | None
    failure: str | None
    unsafe_runs: Counter[Request]
    cancelled: bool

    def unknown_outcomes(self, when: str) -> Iterator[UnknownOutcome]:
        """Yield the unknown outcomes that the replay has and the real run does not."""
        for tool in _asked_about(self.again) - _asked_about(self.first):
            yield UnknownOutcome(tool=tool, told="person", when=when, advice=_IF_SAFE)
        if _asked_about(self.again) <= _asked_about(self.first):
            for tool, _ in self._told_about(self.again) - self._told_about(self.first):
                yield UnknownOutcome(tool=tool, told="model", when=when, advice=_IF_SAFE + _IF_NOT)

    def _told_about(self, final_state: FinalState) -> Counter[tuple[str, str]]:
        """Count the tool results that report an unknown outcome.

        A guardrail on tool results has no recording for such a result, so the replay is cancelled
        before the result is saved. The call is then reported as cut short, which also counts.
        """
        unchecked = self.unrecorded and self.unrecorded.kind == "guardrail" and not self.cancelled
        results = ((str(it["tool"]), str(it["content"])) for it in final_state.data("tool.result"))
        return Counter(
            (tool, content)
            for tool, content in results
            if content.startswith(_UNKNOWN) or (unchecked and content.startswith(_CUT_SHORT))
        )

    def findings(self) -> Iterator[Finding]:
        if self.failure:
            yield Finding(code="function_failed", message=self.failure)
            return
        yield from self._guarantees()
        if any(self.unknown_outcomes("")):
            return  # The real run did not record how the agent reacts to an unknown outcome.
        if divergence := self._divergence():
            yield divergence
        elif not self.cancelled or self.again.run.status != "cancelled":
            yield from self._differences()
        elif not (shown := shown_text(self.first.events)).startswith(shown_text(self.again.events)):
            message = "A cancelled run showed text that the first run did not."
            yield _contrast("text_not_shown_once", message, shown, shown_text(self.again.events))

    def _guarantees(self) -> Iterator[Finding]:
        again = self.again
        if not again.run.finished_at:
            yield Finding(code="not_final", message=f"The run was left {again.run.status}.")
            return
        if len(again.data("run.finished")) != 1 or again.events[-1].type != "run.finished":
            yield Finding(code="not_final", message="Its events do not end in one run.finished.")
        if not again.session_is_free:
            yield Finding(code="session_not_freed", message="The run still holds its session.")
        for problem in self._transcript_problems():
            yield Finding(code="invalid_transcript", message=problem)
        for request, runs in self.unsafe_runs.items():
            if runs > self.recording.runs[request]:
                message = f"The call at effect {request.key} ran again, which is not safe."
                yield Finding(code="side_effect_repeated", message=message, effect=request.key)

    def _transcript_problems(self) -> Iterator[str]:
        again = self.again
        if [event.id for event in again.events] != list(range(1, len(again.events) + 1)):
            yield "The run's events have a gap."
        called, ended = (Counter(it["id"] for it in again.data(type)) for type in _CALL_EVENTS)
        if called != ended:
            yield "A tool call does not have exactly one result."
        ran = {request.key for request in self.unsafe_runs}
        for entry in again.journal:
            if entry.key in ran and entry.outcome.get("content", "").endswith(_NOT_MADE):
                yield f"The call at effect {entry.key} ran, but is said not to have been made."

    def _differences(self) -> Iterator[Finding]:
        first, again = self.first, self.again
        if (was := _ending(first.run)) != (now := _ending(again.run)):
            message = f"{self._strategy} had the same effects, but gave another answer."
            yield _contrast("different_answer", message, was, now)
        elif (was := shown_text(first.events)) != (now := shown_text(again.events)):
            yield _contrast("text_not_shown_once", "The text was not shown exactly once.", was, now)
        elif (was := _history(first)) != (now := _history(again)):
            yield _contrast("invalid_transcript", "The session's history differs.", was, now)

    def _divergence(self) -> Finding | None:
        """Return a finding for the first effect that differs from the real run's, if there is one.

        Timing decides how far a branch gets before it is abandoned, so either run may have more
        effects in such a branch.
        """
        recorded = {entry.key: entry.fingerprint for entry in self.first.journal}
        for it in self.again.journal:
            may_be_new = self.cancelled or self.first.abandoned(it.key)
            if recorded.get(it.key, it.fingerprint if may_be_new else None) != it.fingerprint:
                return self._diverged(it.key, _NOUNS.get(it.kind, it.kind))
        if key := changed_at(self.again.run):
            return self._diverged(key, "something else, or nothing, on reading its own journal")
        if self.unrecorded:
            return self._unrecorded(self.unrecorded)
        if self.again.run.status == "cancelled":
            return None
        replayed = {entry.key for entry in self.again.journal}
        left = (key for key in recorded if key not in replayed and not self.again.abandoned(key))
        missing = next(left, None)
        return (
            self._diverged(missing, f"nothing: it {_ending(self.again.run)}") if missing else None
        )

    def _unrecorded(self, request: Request) -> Finding:
        if request.kind not in _NOUNS:
            message = f"A replay wanted an unrecorded call ({request.kind}). It was not made."
            return Finding(code="unrecorded_call", message=message)
        noun, was = _NOUNS[request.kind], self.recording.at(request.key)
        finding = self._diverged(request.key, f"{noun}, which was not made")
        if was and _NOUNS[was.kind] == noun:
            excerpts = _excerpts(*_differing(json.loads(was.asked), json.loads(request.asked)))
            finding.recorded, finding.replayed = (f"{noun} with {it}" for it in excerpts)
        return finding

    def _diverged(self, key: str, replayed: str) -> Finding:
        kind = next((entry.kind for entry in self.first.journal if entry.key == key), "nothing")
        return Finding(
            code="strategy_parted",
            message=f"{self._strategy} does not replay the same way. It parted at effect {key}.",
            effect=key,
            recorded=_NOUNS.get(kind, kind),
            replayed=replayed,
        )

    @property
    def _strategy(self) -> str:
        return f"The strategy {self.first.run.strategy}"


def changed_at(run: RunView) -> str | None:
    """Return the key of the effect at which the strategy stopped matching the journal, if any."""
    changed = run.error and run.error.code == "strategy_changed"
    found = run.error and changed and re.search(r"at effect ([\d.]*\d)", run.error.message)
    return found[1] if found else None


def _asked_about(final_state: FinalState) -> Counter[str]:
    asked = final_state.data("decision.requested")
    return Counter(str(it["tool"]) for it in asked if it["kind"] == "unknown_outcome")


def _ending(run: RunView) -> str:
    said = run.error.message if run.error else json.dumps(run.output, ensure_ascii=False)
    return f"{run.status}{', in part,' if run.partial else ''} with {said}"


def _history(final_state: FinalState) -> str:
    return " ".join(it.model_dump_json(exclude_defaults=True) for it in final_state.messages)


def _contrast(code: Code, message: str, was: str, now: str) -> Finding:
    recorded, replayed = _excerpts(was, now)
    return Finding(code=code, message=message, recorded=recorded, replayed=replayed)


def _differing(was: Any, now: Any) -> tuple[str, str]:
    """Return the first part that differs in each value, such as one message of a request."""
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for ours, theirs in zip(was, now, strict=True):
            if ours != theirs:
                return _differing(ours, theirs)
    return json.dumps(was, ensure_ascii=False), json.dumps(now, ensure_ascii=False)


def _excerpts(was: str, now: str) -> list[str]:
    """Return an excerpt of each text, starting just before the first difference."""
    differing = (n for n, (a, b) in enumerate(zip(was, now, strict=False)) if a != b)
    start = max(0, next(differing, min(len(was), len(now))) - _BEFORE)
    end = start + _WIDTH
    return ["…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in (was, now)]
