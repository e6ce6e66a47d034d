"""The adapter for Pydantic AI.

A run gets Stepwell's model through `model=`, and a capability whose toolset wraps the agent's.
Those are public hooks, but they don't reach an agent that a tool calls. So `Agent.iter`, which
every way of running an agent goes through, is wrapped to add them.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, messages
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_ai.usage import UsageLimits
from pydantic_core import to_jsonable_python

from stepwell.files import File
from stepwell.frameworks.adapter import (
    CodeRun,
    ModelRequest,
    ToolOutcome,
    ToolRequest,
    current_run,
    stepwell_outcome,
)
from stepwell.models.messages import Message, Reply, ToolCall, ToolMessage, UserMessage
from stepwell.text import Json
from stepwell.tools.spec import ToolSpec, WaitFor

# Pydantic AI's settings, and their names in Chat Completions.
_PARAMETERS = {
    "max_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "parallel_tool_calls": "parallel_tool_calls",
    "stop_sequences": "stop",
    "openai_reasoning_effort": "reasoning_effort",
}
_FINISH_REASONS: dict[str, messages.FinishReason] = {
    "done": "stop",
    "length": "length",
    "filtered": "content_filter",
}


def accepts(agent: object) -> bool:
    return isinstance(agent, AbstractAgent)


async def run(agent: AbstractAgent[Any, Any], deps: Any, run: CodeRun) -> Any:
    no_limit = UsageLimits(request_limit=None)  # The agent's `limits.steps` takes its place.
    result = await agent.run(run.input, deps=deps, usage_limits=no_limit, infer_name=False)
    return result.output


class _Model(Model):
    def __init__(self, run: CodeRun) -> None:
        profile = ModelProfile(supports_json_schema_output=True, supports_json_object_output=True)
        super().__init__(profile=profile)
        self._run = run

    @property
    def model_name(self) -> str:
        return "stepwell"

    @property
    def system(self) -> str:
        return "stepwell"

    async def request(
        self,
        history: list[messages.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> messages.ModelResponse:
        reply = await self._run.call_model(
            self._request(history, model_settings, model_request_parameters)
        )
        text = [messages.TextPart(reply.text)] if reply.text else []
        calls = [messages.ToolCallPart(it.tool, it.arguments, it.id) for it in reply.calls]
        return messages.ModelResponse(
            parts=[*text, *calls],
            model_name=self.model_name,
            finish_reason="tool_call" if calls else _FINISH_REASONS[reply.stop],
        )

    @asynccontextmanager
    async def request_stream(
        self,
        history: list[messages.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        response = await self.request(history, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            response, model_request_parameters=model_request_parameters, replay_events=True
        )

    def _request(
        self,
        history: list[messages.ModelMessage],
        model_settings: ModelSettings | None,
        asked: ModelRequestParameters,
    ) -> ModelRequest:
        model_settings, asked = self.prepare_request(model_settings, asked)
        settings: Json = dict(model_settings or {})
        parameters = {name: settings[key] for key, name in _PARAMETERS.items() if key in settings}
        if settings.get("tool_choice") in ("none", "required"):
            parameters["tool_choice"] = settings["tool_choice"]
        elif not asked.allow_text_output:
            parameters["tool_choice"] = "required"
        parts = [part for message in history for part in message.parts]
        system = [it.content for it in parts if isinstance(it, messages.SystemPromptPart)]
        system += [it.content for it in self._get_instruction_parts(history, asked) or ()]
        native = asked.output_object if asked.output_mode == "native" else None
        return ModelRequest(
            instructions="\n\n".join(system),
            messages=[it for message in history for it in self._messages(message)],
            tools=[
                ToolSpec(it.name, it.description or "", it.parameters_json_schema)
                for it in (*asked.declared_function_tools, *asked.output_tools)
            ],
            output_schema=native.json_schema if native else None,
            parameters=parameters,
        )

    def _messages(self, message: messages.ModelMessage) -> Iterator[Message]:
        if isinstance(message, messages.ModelResponse):
            calls = (
                ToolCall(it.tool_call_id, it.tool_name, it.args_as_json_str())
                for it in message.tool_calls
            )
            yield Reply(message.text or "", tuple(calls))
            return
        for part in message.parts:
            if isinstance(part, messages.UserPromptPart):
                yield UserMessage(self._text(part.content))
            elif isinstance(part, messages.ToolReturnPart):
                text = part.model_response_str(wrap_if_error=False)
                yield ToolMessage(part.tool_call_id, text, is_error=part.outcome != "success")
            elif not isinstance(part, messages.SystemPromptPart):
                self._run.refuse(f"A {type(part).__name__} can't be sent to the model.")

    def _text(self, content: str | Sequence[messages.UserContent]) -> str:
        texts = []
        for item in [content] if isinstance(content, str) else content:
            if isinstance(item, str | messages.TextContent):
                texts.append(item if isinstance(item, str) else item.content)
            elif not isinstance(item, messages.CachePoint):
                self._run.refuse(
                    f"The code put a {type(item).__name__} in a prompt, which can hold only text. "
                    "Attach the file to the run, or return it from a tool."
                )
        return "\n\n".join(texts)


@dataclass
class _Toolset(WrapperToolset[Any]):
    run: CodeRun

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if tool.tool_def.tool_kind:  # It is the framework's own, and changes the framework's state.
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        request = ToolRequest(
            id=ctx.tool_call_id or "",
            name=name,
            arguments=_written_arguments(ctx, validated=tool_args),
            needs_approval=ctx.tool_call_approved,
            uses_state=_takes_context(tool),
        )

        async def execute(arguments: Json) -> ToolOutcome | WaitFor:
            is_edited = arguments != request.arguments
            used = tool.args_validator.validate_python(arguments) if is_edited else tool_args
            return _outcome(await self.wrapped.call_tool(name, used, ctx, tool))

        outcome = await self.run.call_tool(request, execute)
        if outcome.is_error:
            raise ToolFailed(outcome.text)
        return outcome.text if outcome.value is None else outcome.value


@dataclass
class _Durability(AbstractCapability[Any]):
    run: CodeRun

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Toolset(toolset, self.run)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """Let calls that need approval go on to `_Toolset`, where Stepwell asks a person."""
        for call in requests.calls:
            self.run.refuse(
                f"The tool {call.tool_name} is deferred to code outside the agent. Return "
                "stepwell.WaitFor from it, or send it with the run as one of its client_tools."
            )
        return requests.build_results(approve_all=True)


def _written_arguments(ctx: RunContext[Any], *, validated: Json) -> Json:
    """Return the call's arguments as the model wrote them, which is what its schema describes."""
    for message in reversed(ctx.messages):
        for call in message.tool_calls if isinstance(message, messages.ModelResponse) else ():
            if call.tool_call_id == ctx.tool_call_id:
                return call.args_as_dict()
    return dict(to_jsonable_python(validated, fallback=str))


def _takes_context(tool: Any) -> bool:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return bool(getattr(schema, "takes_ctx", True))


def _outcome(returned: Any) -> ToolOutcome | WaitFor:
    special = stepwell_outcome(returned)
    if special:
        return special
    value = returned.return_value if isinstance(returned, messages.ToolReturn) else returned
    part = messages.ToolReturnPart(tool_name="", content=value, tool_call_id="")
    text = part.model_response_str()
    if part.files:
        return ToolOutcome(text, files=[_file(it) for it in part.files])
    return ToolOutcome(text, value=None if isinstance(returned, str) else returned)


def _file(content: Any) -> File:
    if not isinstance(content, messages.BinaryContent):
        raise ToolFailed("A tool can't return a file by its URL. Return its bytes.")
    return File(f"{content.identifier}.{content.format}", content.data, content.media_type)


def _with_stepwell(iterate: Any) -> Any:
    @wraps(iterate)
    def durable(agent: Any, *arguments: Any, **keywords: Any) -> Any:
        run = current_run()
        if run:
            keywords["model"] = _Model(run)
            keywords["capabilities"] = [*(keywords.get("capabilities") or ()), _Durability(run)]
        return iterate(agent, *arguments, **keywords)

    return durable


Agent.iter = _with_stepwell(Agent.iter)  # type: ignore[method-assign]
