"""OpenAI's Responses API, on which its reasoning models take tools.

Nothing is stored at the provider. A reply's reasoning arrives encrypted, and goes back in later
requests among the items that followed it. The reply keeps an outline of those items under
`response_items`: reasoning and commentary whole, and only the ids of its message and calls, whose
contents come from the transcript, where a guardrail may have changed them.
"""

from collections.abc import AsyncGenerator, Iterator
from typing import Any

from stepwell.models.capabilities import capabilities
from stepwell.models.endpoint import Endpoint
from stepwell.models.failures import Cause, Failure, interruption
from stepwell.models.providers import chat, http
from stepwell.text import Json

embed = chat.embed

_LEAST_OUTPUT_TOKENS = 16  # The API refuses a lower limit.
_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")


async def stream(endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
    reader = _Reader()
    async with chat.post(endpoint, "/responses", request_body(endpoint, body)) as response:
        data = response.aiter_bytes()
        async for event in http.events(data):
            try:
                chunks = list(reader.read(event))
            except (AttributeError, LookupError, TypeError) as error:
                raise Failure(Cause.BROKEN, "the stream held a malformed event") from error
            for chunk in chunks:
                yield chunk
            if reader.has_ended:
                await http.drain(data)
                return


def request_body(endpoint: Endpoint, body: Json) -> Json:
    """The Responses request that means the same as this Chat Completions one."""
    request = {key: value for key, value in body.items() if key != "stream_options"}
    request["input"] = [item for message in request.pop("messages") for item in _items(message)]
    request["max_output_tokens"] = max(_LEAST_OUTPUT_TOKENS, request.pop("max_tokens"))
    request["store"] = False
    if capabilities(endpoint.model).can_reason is not False:
        request["include"] = sorted({*request.get("include", ()), _ENCRYPTED_REASONING})
    if "tools" in request:
        # A tool is strict by default here, which would make every optional argument required.
        request["tools"] = [
            {"type": "function", **tool["function"], "strict": False} for tool in request["tools"]
        ]
    choice = request.get("tool_choice")
    if isinstance(choice, dict) and "function" in choice:
        request["tool_choice"] = {"type": "function", "name": choice["function"]["name"]}
    if "reasoning_effort" in request:
        _nest(request, "reasoning", effort=request.pop("reasoning_effort"))
    if "verbosity" in request:
        _nest(request, "text", verbosity=request.pop("verbosity"))
    if "response_format" in request:
        format = request.pop("response_format")
        _nest(request, "text", format={"type": format["type"], **format.get("json_schema", {})})
    return request


def _nest(request: Json, key: str, **fields: Any) -> None:
    request[key] = {**request.get(key, {}), **fields}


def _items(message: Json) -> list[Json]:
    role, content = message["role"], message["content"]
    if role == "assistant":
        return _reply_items(message)
    if role == "tool":
        call_id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": content}]
    parts = content if isinstance(content, str) else [_part(part) for part in content]
    return [{"type": "message", "role": role, "content": parts}]


def _part(part: Json) -> Json:
    match part["type"]:
        case "text":
            return {"type": "input_text", "text": part["text"]}
        case "image_url":
            return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
        case "file":
            return {"type": "input_file", **part["file"]}
    raise Failure(Cause.REJECTED, "the Responses API takes no audio. Set `api: chat`", free=True)


def _reply_items(message: Json) -> list[Json]:
    """A reply's items in the order they came, since reasoning must precede what it led to."""
    text = message["content"]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    items: list[Json] = []
    reasoning: list[Json] = []
    for outlined in message.get("response_items", ()):
        if outlined["type"] == "reasoning":
            reasoning.append(outlined)
            continue
        if "content" in outlined:
            items += [*reasoning, outlined]
        elif outlined["type"] == "function_call" and calls:
            items += [*reasoning, outlined | calls.pop(0)]
        elif outlined["type"] == "message" and text:
            items += [*reasoning, _output_message(outlined, text)]
            text = None
        reasoning = []
    said = [{"type": "message", "role": "assistant", "content": text}] if text else []
    return [*said, *items, *calls] if calls or "tool_calls" in message else [*items, *said]


def _output_message(outlined: Json, text: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return outlined | {"role": "assistant", "status": "completed", "content": content}


class _Reader:
    """Turns the events of one response into Chat Completions chunks."""

    def __init__(self) -> None:
        self.has_ended = False
        self._commentary: set[int] = set()  # Messages that narrate the work, and are no answer.
        self._streamed: set[int] = set()
        self._done: set[int] = set()
        self._has_calls = False
        self._has_refused = False

    def read(self, event: Json) -> Iterator[Json]:
        kind, index = event.get("type"), event.get("output_index", 0)
        if kind in _TEXT_DELTAS:
            yield self._text(index, event["delta"])
        elif kind in _REASONING_DELTAS:
            yield _chunk(thought=event["delta"])
        elif kind == "response.output_item.added" and event["item"].get("phase") == "commentary":
            self._commentary.add(index)
        elif kind == "response.output_item.done":
            yield from self._item(index, event["item"])
        elif kind in _ENDINGS:
            yield from self._ending(kind, event["response"])
        elif kind == "error" or event.get("error"):
            raise interruption(event.get("error") or event)
        else:
            yield _chunk()  # The event adds nothing yet, but shows that the model is at work.

    def _text(self, index: int, text: str) -> Json:
        if index in self._commentary:
            self._streamed.add(index)
            return _chunk(thought=text)
        is_another_message = index not in self._streamed and self._streamed - self._commentary
        self._streamed.add(index)
        return _chunk(content=f"\n\n{text}" if is_another_message else text)

    def _item(self, index: int, item: Json) -> Iterator[Json]:
        self._done.add(index)
        if item["type"] == "reasoning" and item.get("encrypted_content"):
            kept = _only(item, "type", "id", "encrypted_content")
            yield _chunk(response_items=[kept | {"summary": item.get("summary") or []}])
        elif item["type"] == "message":
            yield from self._message(index, item)
        elif item["type"] == "function_call":
            self._has_calls = True
            function = _only(item, "name", "arguments")
            call = {"index": index, "id": item["call_id"], "function": function}
            yield _chunk(tool_calls=[call], response_items=[_only(item, "type", "id")])

    def _message(self, index: int, item: Json) -> Iterator[Json]:
        parts = item.get("content") or ()
        self._has_refused |= any(part["type"] == "refusal" for part in parts)
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        if index not in self._streamed:
            if item.get("phase") == "commentary":
                self._commentary.add(index)
            yield self._text(index, text)
        outlined = _only(item, "type", "id", "phase")
        is_commentary = index in self._commentary
        yield _chunk(
            response_items=[_output_message(outlined, text) if is_commentary else outlined]
        )

    def _ending(self, kind: str, response: Json) -> Iterator[Json]:
        self.has_ended = True
        if not self._done:  # Some servers give their items only here.
            for index, item in enumerate(response.get("output") or ()):
                yield from self._item(index, item)
        yield {"usage": _usage(response.get("usage") or {}), "error": response.get("error")}
        yield {"choices": [{"finish_reason": self._finish_reason(kind, response)}]}

    def _finish_reason(self, kind: str, response: Json) -> str:
        status = response.get("status") or kind.removeprefix("response.")
        if status != "completed":
            return str((response.get("incomplete_details") or {}).get("reason") or status)
        return "refusal" if self._has_refused else "tool_calls" if self._has_calls else "stop"


def _chunk(**delta: Any) -> Json:
    return {"choices": [{"delta": delta}]}


def _only(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if item.get(key) is not None}


def _usage(usage: Json) -> Json:
    names = {
        "input_tokens": "prompt_tokens",
        "output_tokens": "completion_tokens",
        "input_tokens_details": "prompt_tokens_details",
        "output_tokens_details": "completion_tokens_details",
    }
    return {names.get(key, key): value for key, value in usage.items()}
