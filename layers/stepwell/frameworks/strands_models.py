"""Translates a call to a Strands model into a `ModelRequest`, and its `Reply` back."""

import json
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from typing import Any

from strands.models import Model
from strands.tools import convert_pydantic_to_tool_spec

from stepwell.frameworks.adapter import CodeRun, ModelRequest
from stepwell.models.messages import Message, Reply, ToolCall, ToolMessage, UserMessage
from stepwell.text import Json
from stepwell.tools.spec import ToolSpec

# The model settings that are passed on, with their Chat Completions names.
_PASSED_ON = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "seed": "seed",
    "frequency_penalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
    "parallel_tool_calls": "parallel_tool_calls",
    "reasoning_effort": "reasoning_effort",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop": "stop",
    "stop_sequences": "stop",
}
# These settings choose a model or say how to reach it, which Stepwell does by itself.
_REPLACED = re.compile(
    r"model_id|model_info|context_window_limit|stream(ing)?|cache_\w+|keep_alive"
    r"|include_tool_result_status|use_native_token_count|strict_tools"
)
DIRECT_CALL_ID = re.compile(r"tooluse_.+_\d{9}")  # `agent.tool.name()` draws these at random.
_STOP_REASONS = {"done": "end_turn", "length": "max_tokens", "filtered": "content_filtered"}


class JournaledModel(Model):
    """Sends calls to the journal, with the settings of the model that it replaces."""

    def __init__(
        self, replaced: Model, get_run: Callable[[], CodeRun], *, is_main: bool = False
    ) -> None:
        # `get_config` would add the replaced model's own greatest `max_tokens`.
        config = getattr(replaced, "config", None) or replaced.get_config()
        self._config = dict(config) if isinstance(config, Mapping) else {}
        self._get_run = get_run
        self._is_main = is_main

    def get_config(self) -> Json:
        return self._config

    def update_config(self, **model_config: Any) -> None:
        self._config.update(model_config)

    async def stream(
        self,
        messages: list[Any],
        tool_specs: list[Any] | None = None,
        system_prompt: str | None = None,
        *,
        tool_choice: Any = None,
        **_: Any,
    ) -> AsyncGenerator[Any, None]:
        run = self._get_run()
        request = ModelRequest(
            instructions=system_prompt or "",
            messages=_conversation(messages, run),
            tools=[
                ToolSpec(it["name"], it["description"], it["inputSchema"]["json"])
                for it in tool_specs or ()
            ],
            parameters=self._parameters(run) | _tool_choice(tool_choice),
            is_main=self._is_main,
        )
        reply = await run.call_model(request)
        yield {"messageStart": {"role": "assistant"}}
        if reply.text:
            yield {"contentBlockDelta": {"delta": {"text": reply.text}}}
            yield {"contentBlockStop": {}}
        for call in reply.calls:
            use = {"toolUseId": call.id, "name": call.tool}
            yield {"contentBlockStart": {"start": {"toolUse": use}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": call.arguments}}}}
            yield {"contentBlockStop": {}}
        stop_reason = "tool_use" if reply.calls else _STOP_REASONS[reply.stop]
        yield {"messageStop": {"stopReason": stop_reason}}

    async def structured_output(
        self, output_model: Any, prompt: list[Any], system_prompt: str | None = None, **_: Any
    ) -> AsyncGenerator[Any, None]:
        run = self._get_run()
        request = ModelRequest(
            instructions=system_prompt or "",
            messages=_conversation(prompt, run),
            output_schema=convert_pydantic_to_tool_spec(output_model)["inputSchema"]["json"],
            parameters=self._parameters(run),
            is_main=False,
        )
        yield {"output": output_model.model_validate_json((await run.call_model(request)).text)}

    def _parameters(self, run: CodeRun) -> Json:
        settings = self._config | (self._config.get("params") or {})
        parameters: Json = {}
        for name, value in settings.items():
            if name in _PASSED_ON and value is not None:
                parameters[_PASSED_ON[name]] = value
            elif value not in (None, False) and name != "params" and not _REPLACED.fullmatch(name):
                instead = (
                    "Set `guardrails` in the agent's file."
                    if name.startswith("guardrail")
                    else "A provider's own fields go under `parameters` in the agent's file."
                )
                run.refuse(
                    f"The model setting `{name}` can't be passed on to Stepwell's model. {instead}"
                )
        return parameters


def _tool_choice(choice: Json | None) -> Json:
    if choice and "tool" in choice:
        return {"tool_choice": {"type": "function", "function": {"name": choice["tool"]["name"]}}}
    return {"tool_choice": "required"} if choice and "any" in choice else {}


def _conversation(messages: Iterable[Any], run: CodeRun) -> list[Message]:
    converted: list[Message] = []
    direct_calls: dict[str, str] = {}

    def call_id(block: Json) -> str:
        given: str = block["toolUseId"]
        if DIRECT_CALL_ID.fullmatch(given):
            return direct_calls.setdefault(given, f"direct_{len(direct_calls)}")
        return given

    for message in messages:
        blocks = message["content"]
        said = [it for it in blocks if not it.keys() & {"toolUse", "toolResult", "cachePoint"}]
        if message["role"] == "assistant":
            uses = [it["toolUse"] for it in blocks if "toolUse" in it]
            calls = tuple(
                ToolCall(call_id(it), it["name"], json.dumps(it["input"], ensure_ascii=False))
                for it in uses
            )
            converted.append(Reply(text=text_of(said, run), calls=calls))
            continue
        for result in (it["toolResult"] for it in blocks if "toolResult" in it):
            text, is_error = text_of(result["content"], run), result.get("status") == "error"
            converted.append(ToolMessage(call_id(result), text, is_error=is_error))
        if said:
            converted.append(UserMessage(text_of(said, run)))
    return converted


def text_of(blocks: Iterable[Any], run: CodeRun) -> str:
    texts = []
    for block in blocks:
        if "text" in block:
            texts.append(block["text"])
        elif "json" in block:
            texts.append(json.dumps(block["json"], ensure_ascii=False))
        else:
            run.refuse(
                f"A message or a tool's result has {', '.join(block)} content, and only text can "
                "be sent. Attach the file to the run, or have the tool return a `stepwell.File`."
            )
    return "\n".join(texts)
