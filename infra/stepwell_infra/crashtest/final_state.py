"""Reads the state that a trial leaves in the database."""

from dataclasses import dataclass
from typing import Self

from stepwell.engine.effects import Entry
from stepwell.memory.sessions import MessageView, list_messages
from stepwell.runs.events import Event
from stepwell.runs.views import RunView, get_run
from stepwell.store.database import Scope

_JOURNAL = "SELECT key, kind, fingerprint, outcome, span FROM journal WHERE run = %s ORDER BY n"
_EVENTS = "SELECT n AS id, type, data FROM events WHERE run = %s ORDER BY n"
_SESSION_IS_FREE = """
    SELECT turns = turn AND NOT EXISTS (SELECT FROM calls WHERE run = r.id)
        AND NOT EXISTS (SELECT FROM decisions WHERE run = r.id AND status = 'pending')
    FROM runs r JOIN sessions s ON (s.user_id, s.id) = (r.user_id, r.session) WHERE r.id = %s
"""


@dataclass(frozen=True)
class FinalState:
    run: RunView
    journal: list[Entry]
    events: list[Event]
    messages: list[MessageView]
    session_is_free: bool

    @classmethod
    async def of(cls, scope: Scope, run_id: str) -> Self:
        async with scope.transaction() as tx:
            run = await get_run(tx, run_id)
            return cls(
                run,
                [Entry(**row) for row in await tx.rows(_JOURNAL, run_id)],
                [Event(**row) for row in await tx.rows(_EVENTS, run_id)],
                (await list_messages(tx, run.user, run.session)).items,
                bool(await tx.value(_SESSION_IS_FREE, run_id)),
            )

    def abandoned(self, key: str) -> bool:
        """Whether this effect belongs to branches that the strategy gave up."""
        forks = (it.span["name"] for it in self.journal if it.kind == "abandon" and it.span)
        return key.startswith(tuple(forks))

    def data(self, type: str) -> list[dict[str, object]]:
        return [event.data for event in self.events if event.type == type]


def shown_text(events: list[Event]) -> str:
    """Return the text that a client shows after applying these events."""
    kept = draft = ""
    for event in events:
        match event.type:
            case "text.delta":
                draft += event.data["text"]
            case "text.reset":
                draft = ""
            case "text.done":
                kept, draft = kept + draft, ""
    return kept + draft
