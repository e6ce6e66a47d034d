"""Turns a remote agent's question into a decision for a person. The model never answers it.

A remote Stepwell says which of its questions are approvals. Those stay approvals here. Otherwise an
end user could use the project's key to grant something that only staff may grant.
"""

from typing import Self

from pydantic import BaseModel

from stepwell.text import Json
from stepwell.tools.a2a.wire import Status
from stepwell.tools.binding import plain
from stepwell.tools.invocation import Resumption

_MOST_CHARACTERS = 16_000


class Question(BaseModel):
    text: str
    decision: str | None = None  # The remote decision's id, if the agent is a Stepwell.
    is_approval: bool = False

    @classmethod
    def of(cls, status: Status) -> Self:
        parts = status.message.parts
        words = "\n".join(part.text for part in parts if part.text)[:_MOST_CHARACTERS]
        for part in parts:
            match part.data:
                case {"decisions": [{"id": str(id), "kind": kind}, *_]}:
                    return cls(text=words, decision=id, is_approval=kind != "question")
        return cls(text=status.message.shown[:_MOST_CHARACTERS] or "The agent needs more to go on.")

    @property
    def kind(self) -> str:
        return "approval" if self.is_approval else "question"

    @property
    def details(self) -> Json:
        schema = {} if self.is_approval else {"schema": {"type": "string", "minLength": 1}}
        return {"message": self.text, **schema}

    def reply(self, verdict: Resumption) -> Json | None:
        """Return the message part that answers the question, or None to give up the task."""
        approve = verdict.status == "approved"
        if self.decision and verdict.status != "expired":
            words = {"answer": verdict.answer, "reason": verdict.reason}
            return {"data": {"decisions": [{"id": self.decision, "approve": approve, **words}]}}
        return {"text": plain(verdict.answer)} if approve else None
