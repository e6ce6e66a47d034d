"""Reads a run's journal, for the steps API, retries and traces.

A step's number is that of its journal entry, so it never changes.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from stepwell.store.database import Scope
from stepwell.store.pages import Page

Path = tuple[int, ...]
STEP_KINDS = ("model", "tool", "lookup")

_ENTRIES = """
    SELECT n, key, kind, outcome, at, coalesce(nullif(span::text, 'null'), '{}')::json AS span
    FROM journal WHERE run = %s ORDER BY n
"""
_STEPS = """
    SELECT n AS step, kind, span ->> 'name' AS name, span ->> 'agent' AS agent,
        outcome ->> 'call_id' AS call, n <= copied AS copied, at AS finished_at,
        span -> 'late' IS NOT NULL AS late,
        outcome -> 'error' IS NOT NULL OR outcome ->> 'is_error' IS NOT DISTINCT FROM 'true'
            AND outcome -> 'data' -> 'continues' IS NULL AS failed
    FROM journal JOIN runs ON runs.id = run
    WHERE run = %s AND n > %s AND kind = ANY (%s) ORDER BY n LIMIT %s
"""


class StepView(BaseModel):
    step: int
    kind: Literal["model", "tool", "lookup"]
    name: str | None  # The name of the model, the tool or the look-up.
    agent: str | None
    call: str | None  # The id that `tool.called` gave.
    failed: bool
    copied: bool  # The step was copied from the run that this one retries or forks.
    late: bool  # The tool returned after the run had ended.
    finished_at: datetime


@dataclass(frozen=True)
class JournalEntry:
    """One row of a run's journal: an effect and its outcome."""

    n: int
    key: str
    kind: str
    outcome: dict[str, Any]
    span: dict[str, Any]
    at: datetime

    @property
    def path(self) -> Path:
        return path_of(self.key)

    @property
    def error_code(self) -> str | None:
        return self.outcome["error"]["code"] if "error" in self.outcome else None

    @property
    def is_late(self) -> bool:
        """Whether this is a tool's own result, which came after its run had ended."""
        return "late" in self.span

    def follows(self, other: "JournalEntry") -> bool:
        """Whether this entry may depend on the other's outcome. Parallel branches never do."""
        for depth, (own, theirs) in enumerate(zip(self.path, other.path, strict=False)):
            if own != theirs:
                return depth % 2 == 0 and own > theirs and self.n > other.n
        return False


def path_of(key: str) -> Path:
    """Parse an effect's key, such as `2.0.1`. Its parts are in turn a position and a branch."""
    return tuple(map(int, key.split(".")))


async def read_journal(scope: Scope, run_id: str) -> list[JournalEntry]:
    return [JournalEntry(**row) for row in await scope.rows(_ENTRIES, run_id)]


async def list_steps(scope: Scope, run_id: str, cursor: int, limit: int) -> Page[StepView]:
    rows = await scope.rows(_STEPS, run_id, cursor, list(STEP_KINDS), limit + 1)
    steps = [StepView.model_validate(row) for row in rows[:limit]]
    return Page(steps, str(steps[-1].step) if len(rows) > limit else None)
