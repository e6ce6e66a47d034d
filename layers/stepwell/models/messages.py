"""The transcript, in Stepwell's own terms. Providers' dicts stay in the adapter."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class UserMessage:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str  # Ours, and so unique.
    tool: str  # The catalog's name, or whatever the model made up.
    arguments: str  # The model's own text, which may not be JSON.
    provider_id: str = ""  # Never trusted to be present or unique, but it may carry a signature.
    extra: dict[str, Any] = field(default_factory=dict)  # Sent back to the provider unchanged.


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["done", "length", "filtered"] = "done"  # Only a `done` reply has calls.
    extra: dict[str, Any] = field(default_factory=dict)  # Signed thinking, sent back unchanged.

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Reply":
        return cls(**{**data, "calls": tuple(ToolCall(**call) for call in data.get("calls", ()))})

    def without_unsigned_reasoning(self) -> "Reply":
        """This reply with only the reasoning that its provider has signed or encrypted."""
        if "fields" not in self.extra:
            return self
        fields = json.loads(self.extra["fields"])
        for key in ("reasoning", "in_tags", "in_parts"):
            fields.pop(key, None)
        if "reasoning_content" in fields:
            fields["reasoning_content"] = ""  # DeepSeek wants the field, even if it is empty.
        if "response_items" in fields:
            items = (it for it in fields["response_items"] if "content" not in it)
            fields["response_items"] = [
                it | {"summary": []} if "summary" in it else it for it in items
            ]
        if "reasoning_details" in fields:
            details = fields["reasoning_details"]
            fields["reasoning_details"] = [
                it for it in details if it.get("signature") or it.get("data")
            ]
        return replace(self, extra=self.extra | {"fields": json.dumps(fields)})


@dataclass(frozen=True)
class ToolMessage:
    call_id: str
    content: str
    is_error: bool = False


@dataclass(frozen=True)
class Image:
    id: str
    media_type: str
    data: str  # In base64.

    @property
    def mark(self) -> str:
        """What stands for it in a `ToolMessage`."""
        return f"[Image {self.id}: {self.media_type}]"


@dataclass(frozen=True)
class Attachment:
    id: str
    name: str
    media_type: str
    data: str | None = field(default=None, repr=False)  # In base64, if the file itself is to go.
    text: str | None = field(default=None, repr=False)
    pages: int | None = None
    problem: str | None = None  # Why a PDF has no text.
    own: bool = False  # It came with this turn, rather than an earlier one.
    by_tool: bool = False  # The agent has a tool that reads it.


Message = UserMessage | Reply | ToolMessage
