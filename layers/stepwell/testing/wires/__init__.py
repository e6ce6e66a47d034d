"""The providers' protocols, as the scripted model speaks them.

The rules here are stated from the providers' side. They use neither Stepwell's clients nor its
model table, so that a mistake in either of those shows as a refused request.
"""

import json
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from stepwell.models.prompt.toolspecs import alias
from stepwell.testing.turns import Call, Fail, Say
from stepwell.testing.wire import TOO_LONG, ModelRequest, complaint
from stepwell.text import Json


@dataclass(frozen=True)
class Stream:
    opening: bytes
    pieces: list[bytes]  # One for each piece of text, and one for each call.
    closing: bytes


class Wire(ABC):
    """Reads one request in a provider's protocol, and writes the reply to it."""

    name: ClassVar[str]
    route: ClassVar[re.Pattern[str]]
    call_prefix: ClassVar[str] = "call_"
    stream_type: ClassVar[str] = "text/event-stream"
    too_long: ClassVar[Fail] = Fail(400, message=TOO_LONG, code="context_length_exceeded")

    def __init__(self, *, path: str, headers: dict[str, str], data: bytes) -> None:
        self.data = data
        try:
            self.body: Json = json.loads(data)
        except ValueError:
            self.body = {}
        self.request = ModelRequest(self.body, headers, path=path, wire=self.name)

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    def refusal(self) -> Fail | None:
        """Return the error that the provider would answer this request with, if any."""
        try:
            self.request.translated = self.translate()
            why = next(self.complaints(), None) or complaint(self.request)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            why = f"malformed request: {error!r}"
        if why == TOO_LONG:
            return self.too_long
        return Fail(400, message=why) if isinstance(why, str) else why

    def addressed(self, turn: Say) -> Say:
        """Return the turn with each call given an id, and its tool's name as it was offered."""
        calls = [
            replace(
                call,
                tool=alias(call.tool) if alias(call.tool) in self.request.tools else call.tool,
                id=self.call_prefix + uuid.uuid4().hex[:20] if call.id is None else call.id,
            )
            for call in turn.calls
        ]
        return replace(turn, calls=calls)

    def error_headers(self, failure: Fail) -> dict[str, str]:
        return {}

    @abstractmethod
    def translate(self) -> Json | None:
        """The request's model, messages and tools in Chat Completions' form."""

    @abstractmethod
    def complaints(self) -> Iterator[str | Fail]:
        """Yield the errors that are particular to this provider. A string stands for a 400."""

    @abstractmethod
    def error(self, failure: Fail) -> Json: ...

    @abstractmethod
    def whole(self, turn: Say) -> Json: ...

    @abstractmethod
    def stream(self, turn: Say) -> Stream: ...


def typed_events(events: Iterable[Json]) -> bytes:
    """Server-sent events, each named after its `type`."""
    return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events).encode()


def parsed_arguments(call: Call) -> object:
    """A call's arguments for a reply that holds them as JSON, and so can't hold broken ones."""
    try:
        return json.loads(call.raw_arguments)
    except ValueError:
        return {}


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


class Conversation:
    """Builds Chat Completions messages from another wire's blocks, taken in order."""

    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._open: Json | None = None
        self._result_files: list[Json] = []

    def end_message(self) -> None:
        self._open = None
        if self._result_files:
            content = [text_part("From a tool's result, this:"), *self._result_files]
            self.messages.append({"role": "user", "content": content})
            self._result_files = []

    def add_part(self, role: str, part: Json) -> None:
        """Two texts in a row are two messages, which the client joined to make roles alternate."""
        message = self._message(role)
        content = message["content"]
        if content is None:
            message["content"] = part.get("text", [part])
            return
        parts = [text_part(content)] if isinstance(content, str) else content
        if role != "assistant" and "text" in part and "text" in parts[-1]:
            self.end_message()
            self.add_part(role, part)
        else:
            message["content"] = [*parts, part]

    def add_thinking(self, block: Json) -> None:
        self._message("assistant").setdefault("thinking_blocks", []).append(block)

    def add_call(self, *, id: str, name: str, arguments: str) -> None:
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._message("assistant").setdefault("tool_calls", []).append(call)

    def add_result(self, *, id: str, parts: list[Json]) -> None:
        self._open = None
        text = "".join(part.get("text", "") for part in parts)
        files = [part for part in parts if "text" not in part]
        content = text or ("(a file)" if files else "")
        self.messages.append({"role": "tool", "tool_call_id": id, "content": content})
        self._result_files += files

    def request(self, *, model: str, tools: Iterable[str]) -> Json:
        self.end_message()
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        return {"model": model, "messages": self.messages, "tools": offered}

    def _message(self, role: str) -> Json:
        if self._open is None or self._open["role"] != role:
            self.end_message()
            self._open = {"role": role, "content": None}
            self.messages.append(self._open)
        return self._open
