"""Parses a chat completion request and groups its messages into turns, ignoring unknown fields."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

Schema = dict[str, Any]


class Function(BaseModel):
    name: str = Field(min_length=1)
    description: str | None = None
    parameters: Schema = {}


class Tool(BaseModel):
    function: Function


class Invocation(BaseModel):
    name: str
    arguments: str = "{}"


class Call(BaseModel):
    function: Invocation


class Part(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[Call] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content)
        return self.content or ""


class JsonSchema(BaseModel):
    body: Schema = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema = JsonSchema.model_validate({})


@dataclass
class Turn:
    """A user's message, with the tool calls, results and answer that followed it."""

    question: str
    calls: list[Invocation] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    answer: str = ""


class Request(BaseModel):
    model: str = "local"
    messages: list[Message] = Field(min_length=1)
    stream: Literal[True]
    tools: list[Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None
    response_format: ResponseFormat | None = None
    max_tokens: int | None = Field(None, gt=0, lt=2**31)
    max_completion_tokens: int | None = Field(None, gt=0, lt=2**31)
    temperature: float | None = Field(None, ge=0, le=2)

    @property
    def instructions(self) -> str:
        return "\n\n".join(m.text for m in self.messages if m.role in ("system", "developer"))

    @property
    def functions(self) -> list[Function]:
        """The functions that `tool_choice` lets the model call."""
        offered = [tool.function for tool in self.tools or []]
        if isinstance(self.tool_choice, Tool):
            return [f for f in offered if f.name == self.tool_choice.function.name]
        return [] if self.tool_choice == "none" else offered

    @property
    def must_call(self) -> bool:
        return self.tool_choice not in (None, "auto", "none")

    @property
    def output_schema(self) -> Schema | None:
        wanted = self.response_format
        return wanted.json_schema.body if wanted and wanted.type != "text" else None

    def turns(self) -> list[Turn]:
        turns = [Turn("")]
        for message in self.messages:
            if message.role == "user":
                turns.append(Turn(message.text))
            elif message.role == "tool":
                turns[-1].results.append(message.text)
            elif message.role == "assistant":
                turns[-1].calls += [call.function for call in message.tool_calls or []]
                turns[-1].answer = message.text
        return turns[1:] or turns
