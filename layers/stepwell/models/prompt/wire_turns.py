"""Caches a conversation in the form that is sent, so that each round converts only what is new."""

from collections.abc import Sequence

from stepwell.models.messages import Message, Reply, ToolMessage, UserMessage
from stepwell.models.prompt.fitting import encode
from stepwell.models.prompt.images import MARK_START
from stepwell.models.prompt.prefixes import opening_text
from stepwell.models.prompt.transcript import SignedReply, Transcript
from stepwell.models.request import Request
from stepwell.text import Json


class WireTurns:
    """A request's turns as Chat Completions messages. Later requests share them: do not edit."""

    def __init__(self, request: Request, model: str) -> None:
        self._transcript = Transcript(model, has_tools=bool(request.tools))
        self._earlier = request.summary, list(request.history)
        self._call_ids: set[str] = set()
        self.size = 0  # The messages' bytes as JSON, with a comma after each.
        self.may_have_images = False
        self.has_signed_replies = False
        # The summary is made of users' and tools' words, so it must not go as an instruction.
        exchange: list[Message] = [UserMessage(request.summary), Reply("Understood.")]
        self.summary = self._measured(self._transcript.turn(exchange)) if request.summary else []
        self.history = [self._measured(self._transcript.turn(it)) for it in request.history if it]
        self.current: list[Json] = []
        self._extend(request.messages)

    @classmethod
    def of(cls, request: Request, model: str) -> "WireTurns":
        """Convert the request's turns, reusing the caller's last request if this one extends it."""
        key = (model, bool(request.tools), opening_text(request.messages))
        kept: tuple[int, WireTurns] | None = request.transcripts.take(key, request.messages)
        done, turns = kept or (0, None)
        if turns and turns._can_go_on(request, added=request.messages[done:]):
            turns._extend(request.messages[done:])
        else:
            turns = cls(request, model)
        request.transcripts.keep(key, request.messages, turns)
        return turns

    def _can_go_on(self, request: Request, added: Sequence[Message]) -> bool:
        """Whether `added` can be appended. It can't if it answers a call already converted."""
        has_same_past = self._earlier == (request.summary, list(request.history))
        return has_same_past and self._call_ids.isdisjoint(_call_ids(added))

    def _extend(self, messages: Sequence[Message]) -> None:
        self._call_ids |= _call_ids(messages)
        self.current += self._measured(self._transcript.continuation(messages))

    def _measured(self, wire: list[Json]) -> list[Json]:
        if wire:
            encoded = encode(wire)
            self.size += len(encoded) - 1
            self.may_have_images |= MARK_START.encode() in encoded
            self.has_signed_replies |= any(isinstance(it, SignedReply) for it in wire)
        return wire


def _call_ids(messages: Sequence[Message]) -> set[str]:
    results = {it.call_id for it in messages if isinstance(it, ToolMessage)}
    return results | {call.id for it in messages if isinstance(it, Reply) for call in it.calls}
