"""Notices that a session's history nearly fills the model's context window.

Only `step` knows the size of the window, so it writes the room for history on the run's row. A
chore then makes the summary, once the run has ended.
"""

from collections.abc import Sequence

from stepwell.engine.hooks import Feature
from stepwell.engine.model_request import RequestDraft
from stepwell.memory import summaries
from stepwell.models.call import room_for_history
from stepwell.models.messages import Message, UserMessage
from stepwell.models.prompt.composition import BYTES_PER_TOKEN
from stepwell.models.request import Request
from stepwell.runs import queries

LEAST_ROOM = 1500  # In bytes.


class Summaries(Feature):
    _is_requested = False

    async def before_model_call(self, draft: RequestDraft) -> None:
        settings = draft.ask.agent.history
        is_kept_by_client = self.setup.supplied.history is not None
        if self._is_requested or is_kept_by_client or not draft.turns or not settings.summary:
            return
        request = draft.request()
        room = max(LEAST_ROOM, room_for_history(request))
        if settings.tokens:
            room = min(room, settings.tokens * BYTES_PER_TOKEN)
        if summaries.needs_summary(conversation(request), room):
            await queries.request_summary(self.setup.scope, self.setup.run_id, room=room)
            self._is_requested = True


def conversation(request: Request) -> list[Sequence[Message]]:
    """Return the request's summary, its earlier turns and its current turn."""
    return [[UserMessage(request.summary)], *request.history, request.messages]
