"""What a run knows of its session: the same turns and summary in every attempt.

`step` notices that history nears the window, since only it knows the model's, and says so on the
run. The summary is then made by a chore, once the run has ended.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from stepwell.engine.briefing import Render, turn_without, withdrawn
from stepwell.engine.context import Run
from stepwell.memory import sessions, summaries
from stepwell.memory.turns import Turn
from stepwell.models.call import room_for_history
from stepwell.models.messages import Message, UserMessage
from stepwell.models.prompt import attachments, images
from stepwell.models.prompt.composition import BYTES_PER_TOKEN
from stepwell.models.request import Request
from stepwell.project.config import Agent
from stepwell.project.sections.agent import History
from stepwell.store.database import Row, Scope

LEAST_ROOM = 1500


@dataclass
class SessionHistory:
    summary: str = ""
    turns: list[Turn] = field(default_factory=list)  # Those after the summary.
    pending: list[Row] = field(default_factory=list)  # Calls that wait for a person.
    crowded: bool = False
    _sent: dict[str, list[list[Message]]] = field(default_factory=dict)  # By agent.

    @classmethod
    async def load(cls, scope: Scope, run: Run, summarised: int, turns: int) -> Self:
        session = scope, run.user or "", run.session
        return cls(
            await summaries.summary(*session, summarised),
            await sessions.history(*session, summarised, turns),
            await sessions.pending_calls(*session, run.id),
        )

    @property
    def tools(self) -> Sequence[str]:
        """The names that were last on offer."""
        return next((turn.tools for turn in reversed(self.turns) if turn.tools), ())

    async def history(
        self, scope: Scope, agent: Agent, user: str | None, render: Render
    ) -> list[list[Message]]:
        """The turns as they were sent, less the facts and passages that have been withdrawn."""
        if agent.name not in self._sent:
            notes = [
                note for turn in self.turns for note in (*turn.notes, *turn.quotations.values())
            ]
            gone = await withdrawn(scope, agent, user, notes)
            self._sent[agent.name] = [turn_without(it, gone, render).sent() for it in self.turns]
        return self._sent[agent.name]

    async def measure(self, scope: Scope, run: str, request: Request, settings: History) -> None:
        """Costs no query until history is nearly full."""
        if self.crowded or not self.turns or not settings.summary:
            return
        room = max(LEAST_ROOM, room_for_history(request))
        if settings.tokens:
            room = min(room, settings.tokens * BYTES_PER_TOKEN)
        if summaries.needs_summary(_turns(request), room):
            await scope.rows("UPDATE runs SET history_room = %s WHERE id = %s", room, run)
            self.crowded = True


def fits(request: Request) -> bool:
    """Whether the model will be sent all of the request's history, with room to spare."""
    tokens = attachments.tokens(request.attachments) + len(request.images) * images.TOKENS
    size = sum(map(summaries.size, _turns(request))) + tokens * BYTES_PER_TOKEN
    return size < room_for_history(request) * 0.9


def _turns(request: Request) -> list[Sequence[Message]]:
    return [[UserMessage(request.summary)], *request.history, request.messages]
