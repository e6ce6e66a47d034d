"""The messages of a conversation with a model, in a form that no provider dictates.

A strategy passes a list of these to `run.ask`, and gets a `Reply` back. To continue the
conversation, add the reply and the next message to the list:

    messages = [UserMessage("Name a prime.")]
    reply = await run.ask(task, messages)
    messages += [reply, UserMessage("Name a larger one.")]
    reply = await run.ask(task, messages)

Messages are immutable. They are stored in runs' journals, so their fields can't be renamed.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class UserMessage:
    """Text from the user, or text that a strategy says in the user's place."""

    text: str


@dataclass(frozen=True)
class ToolCall:
    """A model's request to call a tool.

    id: Stepwell's own id for the call, which is unique. A `ToolMessage` answers to it.
    tool: The tool's name in the catalog. If the model made up a name, it is that name.
    arguments: The text that the model wrote, which may not be valid JSON.
    provider_id: The provider's id. It may be missing or repeated, and may carry a signature.
    extra: Other fields of the provider's, which are sent back to it unchanged.
    """

    id: str
    tool: str
    arguments: str
    provider_id: str = ""
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """What a model answered: text, calls to tools, or both.

    text: The answer, without the model's reasoning.
    calls: The tools that the model wants called. Only a reply that is `done` has any.
    stop: `done` if the model finished, `length` if the reply was cut off at its token limit,
        or `filtered` if the provider or the model refused to go on.
    extra: The model's reasoning and signatures, which are sent back to the same model alone.
    """

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["done", "length", "filtered"] = "done"
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Reply":
        """Rebuild a reply from the dict that the journal stores."""
        return cls(**{**data, "calls": tuple(ToolCall(**call) for call in data.get("calls", ()))})

    def without_unsigned_reasoning(self) -> "Reply":
        """Return this reply with only the reasoning that its provider has signed or encrypted."""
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
    """The result of a tool call. It follows the `Reply` that made the call.

    call_id: The `id` of the `ToolCall` that this answers.
    content: The text that the model reads.
    is_error: Whether the call failed. The model then sees the content labelled as an error.
    """

    call_id: str
    content: str
    is_error: bool = False

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "ToolMessage":
        """Rebuild a result from the dict that the journal stores."""
        return cls(data["call_id"], data["content"], data.get("is_error", False))


@dataclass(frozen=True)
class Image:
    """An image that a tool returned. Its bytes are kept apart from the conversation."""

    id: str
    media_type: str
    data: str  # In base64.

    @property
    def mark(self) -> str:
        """The placeholder that stands for this image in the content of a `ToolMessage`."""
        return f"[Image {self.id}: {self.media_type}]"


@dataclass(frozen=True)
class Attachment:
    """A file that is attached to a turn, in the forms in which a model may get it.

    data: The file in base64, or None if the file itself is not to be sent.
    text: The text that was extracted from the file, if it has any.
    pages: The number of pages in a PDF.
    problem: Why no text could be extracted from a PDF.
    description: A table's columns, size and sample, for when its text does not fit. The text is
        empty if the table is too long for any prompt.
    own: Whether the file came with the current turn rather than an earlier one.
    by_tool: Whether the agent has a tool that can read the file.
    for_tools: Whether the file is left in the workspace for tools, since no model can be shown it.
    size: The file's size in bytes.
    """

    id: str
    name: str
    media_type: str
    data: str | None = field(default=None, repr=False)
    text: str | None = field(default=None, repr=False)
    pages: int | None = None
    problem: str | None = None
    own: bool = False
    by_tool: bool = False
    description: str | None = field(default=None, repr=False)
    for_tools: bool = False
    size: int | None = None


Message = UserMessage | Reply | ToolMessage
