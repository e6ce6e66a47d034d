"""A request to the scripted model, and the validation rules that all providers share."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from stepwell.text import Json

MAX_TOOLS = 128
MAX_CHARACTERS = 512_000
TOO_LONG = "This model's maximum context length is 128000 tokens."
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@dataclass
class ModelRequest:
    """A request that the scripted model received.

    `body` is the JSON exactly as it was sent, and the properties read the same whichever provider's
    format it has.
    """

    body: Json
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # Names are in lower case.
    abandoned: bool = False  # The client hung up before the reply's end.
    path: str = "/v1/chat/completions"
    wire: str = "chat"  # Or "responses", "converse" or "messages".
    # The model, messages and tools in Chat Completions' form, if the body has another.
    translated: Json | None = field(default=None, repr=False)

    @property
    def model(self) -> str:
        return str((self.translated or self.body)["model"] or "")

    @property
    def messages(self) -> list[Json]:
        """The conversation, in Chat Completions' form."""
        return list((self.translated or self.body)["messages"])

    @property
    def thinking(self) -> list[Json]:
        """The signed or encrypted reasoning that was sent back."""
        return [block for it in self.messages for block in it.get("thinking_blocks") or ()]

    @property
    def tools(self) -> list[str]:
        """The names of the offered tools as they were sent, such as `time__get_current_time`."""
        tools = (self.translated or self.body).get("tools") or ()
        return [tool["function"]["name"] for tool in tools]

    @property
    def instructions(self) -> str:
        """The system prompt."""
        return "\n\n".join(_text(m) for m in self.messages if m["role"] == "system")

    @property
    def text(self) -> str:
        """The text of all the messages, including the system prompt."""
        return "\n\n".join(map(_text, self.messages))

    @property
    def prompt(self) -> str:
        """The last thing that the user said."""
        return next((_text(m) for m in reversed(self.messages) if _is_prompt(m)), "")

    @property
    def images(self) -> list[str]:
        """The data URL of each image that the model is shown."""
        return [url for message in self.messages for url in _images(message)]

    @property
    def results(self) -> list[str]:
        """The results of the tool calls made since the user's last message."""
        return [_text(message) for message in self._since_prompt() if message["role"] == "tool"]

    @property
    def turn(self) -> int:
        """The number of replies that the model has given since the user's last message."""
        return sum(message["role"] == "assistant" for message in self._since_prompt())

    def _since_prompt(self) -> list[Json]:
        messages = self.messages
        users = (index for index, message in enumerate(messages) if _is_prompt(message))
        return messages[max(users, default=-1) + 1 :]


def complaint(request: ModelRequest) -> str | None:
    """Return the first reason for which a provider would refuse the request, if there is one."""
    try:
        return next(_complaints(request), None)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return f"malformed request: {error!r}"


def _complaints(request: ModelRequest) -> Iterator[str]:
    messages = request.messages
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    if not request.model or not any(message["role"] == "user" for message in messages):
        yield "a request needs a model and a user message"
    yield from _about_tools(request.tools, calls)
    yield from _about_calls(calls)
    yield from _about_order(messages)
    yield from _about_text(messages)


def _about_tools(names: list[str], calls: list[Json]) -> Iterator[str]:
    if len(names) > MAX_TOOLS:
        yield "too many tools"
    if len(set(names)) < len(names):
        yield "duplicate tool name"
    if calls and not names:
        yield "tool calls with no tools on offer"
    for name in names + [call["function"]["name"] for call in calls]:
        if not _NAME.fullmatch(name):
            yield f"invalid tool name {name!r}"


def _about_calls(calls: list[Json]) -> Iterator[str]:
    if len({call["id"] for call in calls}) < len(calls):
        yield "duplicate tool call id"
    for call in calls:
        if not _NAME.fullmatch(call["id"]):
            yield f"invalid tool call id {call['id']!r}"
        try:
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                yield "tool call arguments are not an object"
        except ValueError:
            yield "tool call arguments are not valid JSON"


def _about_order(messages: list[Json]) -> Iterator[str]:
    waiting: list[str] = []
    for message in messages:
        if message["role"] != "tool":
            if waiting:
                break
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
        elif message.get("tool_call_id") in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield "tool message without a preceding tool call"
    if waiting:
        yield "tool call without a result"


def _about_text(messages: list[Json]) -> Iterator[str]:
    for message in messages:
        may_lack_text = message.get("tool_calls") and message.get("content") is None
        if not (may_lack_text or _text(message).strip()):
            yield f"blank text in a message from the {message['role']}"
        if message["role"] != "user" and _images(message):
            yield f"an image in a message from the {message['role']}"
    text = "".join(map(_text, messages))
    if re.search("[\ud800-\udfff]", text):
        yield "text holds half a surrogate pair"
    if len(text) > MAX_CHARACTERS:
        yield TOO_LONG


def _is_prompt(message: Json) -> bool:
    return message["role"] == "user" and not _text(message).startswith("From a tool's result, ")


def _images(message: Json) -> list[str]:
    parts = content if isinstance(content := message.get("content"), list) else []
    return [part["image_url"]["url"] for part in parts if "image_url" in part]


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
