"""Runs agents of the OpenAI Agents SDK.

Importing this module installs two hooks, which do nothing outside a run. One is the SDK's default
runner, which gives every `Runner` call the journaled model. The other is on `Agent.get_all_tools`,
which the SDK asks for an agent's tools before each turn. Together they reach the agents behind
handoffs, and those that tools and guardrails call.
"""

import inspect
import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import agents
from agents.run import AgentRunner, set_default_agent_runner
from agents.tool import get_function_tool_origin, invoke_function_tool
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments
from openai.types import responses

from stepwell.errors import ProjectError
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

# The model settings that have the same names in Chat Completions.
_PASSED_ON = (
    "temperature",
    "top_p",
    "frequency_penalty",
    "presence_penalty",
    "max_tokens",
    "parallel_tool_calls",
    "verbosity",
)
# Stepwell does its own retrying, caching and counting, and these settings don't change a reply.
_REPLACED = (
    "retry",
    "include_usage",
    "preserve_raw_usage",
    "prompt_cache_retention",
    "prompt_cache_options",
)
# The options of `Runner` that keep a conversation outside the journal.
_SESSIONS = ("session", "conversation_id", "previous_response_id", "auto_previous_response_id")
_ITEM_ID = "__fake_id__"  # The SDK's own id for an item that no provider has stored.


def accepts(agent: object) -> bool:
    if not isinstance(agent, agents.Agent):
        return False
    if problem := _problem(agent):
        raise ProjectError(problem)
    return True


async def run(agent: agents.Agent[Any], deps: Any, run: CodeRun) -> Any:
    if any(guardrail.run_in_parallel for guardrail in agent.input_guardrails):
        # A reply that began beside a guardrail would be streamed to the user before it tripped.
        blocking = [replace(it, run_in_parallel=False) for it in agent.input_guardrails]
        agent = agent.clone(input_guardrails=blocking)
    model = _MainModel(run)
    result = await AgentRunner().run(
        agent,
        run.input,
        context=deps,
        max_turns=None,  # The agent's file has `limits.steps`.
        hooks=model,
        run_config=agents.RunConfig(model=model, tracing_disabled=True),
    )
    return result.final_output


def _problem(agent: agents.Agent[Any]) -> str | None:
    """Return why this agent can't be made durable, if it can't."""
    if agent.mcp_servers:
        return (
            f"The agent {agent.name} has `mcp_servers`, whose connections don't outlive a worker. "
            "Declare each server under `mcp` in stepwell.yaml, and list it in the agent's `tools`."
        )
    if agent.prompt:
        return (
            f"The agent {agent.name} has a `prompt` that is stored at OpenAI, which Stepwell's "
            "models can't read. Put its text in `instructions`."
        )
    for tool in agent.tools:
        if not isinstance(tool, agents.FunctionTool):
            return (
                f"The agent {agent.name} has a {type(tool).__name__}, whose calls would not be "
                "journaled. Use a function tool, or list one of Stepwell's in the agent's file."
            )
        if tool.qualified_name != tool.name:
            return (
                f"The tool {tool.qualified_name} is in a namespace, which only OpenAI's Responses "
                "API has. List the tool by itself, under a name of its own."
            )
    return None


class _Runner(AgentRunner):
    """Journals the `Runner` calls that the user's code makes. `run_sync` calls `run`."""

    async def run(self, starting_agent: Any, input: Any, **options: Any) -> agents.RunResult:
        return await super().run(starting_agent, input, **_journaled_options(options))

    def run_streamed(
        self, starting_agent: Any, input: Any, **options: Any
    ) -> agents.RunResultStreaming:
        return super().run_streamed(starting_agent, input, **_journaled_options(options))


def _journaled_options(options: dict[str, Any]) -> dict[str, Any]:
    run = current_run()
    if run is None:
        return options
    for name in _SESSIONS:
        if options.get(name) not in (None, False):
            run.refuse(
                f"A Runner was given `{name}`, so each replay would add to a conversation outside "
                "the journal. Remove it. Stepwell keeps the session's history."
            )
    context = options.get("context")
    if context is not None and not isinstance(context, agents.RunContextWrapper):
        run.track(context)
    config = options.get("run_config") or agents.RunConfig()
    if isinstance(config, dict):
        config = agents.RunConfig(**config)
    return options | {"run_config": replace(config, model=_Model(run), tracing_disabled=True)}


class _Model(agents.Model):
    is_main = False
    is_streamed = True

    def __init__(self, run: CodeRun) -> None:
        self._run = run

    async def get_response(
        self,
        system_instructions: str | None,
        input: str | list[Any],
        model_settings: agents.ModelSettings,
        tools: list[Any],
        output_schema: agents.AgentOutputSchemaBase | None,
        handoffs: list[agents.Handoff],
        *_: Any,
        **__: Any,
    ) -> agents.ModelResponse:
        for tool in tools:
            if not isinstance(tool, _JournaledTool):
                self._run.refuse(
                    f"The tool {tool.name} is not among the agent's `tools`, so its calls would "
                    "not be journaled. List it there, with `is_enabled` if it comes and goes."
                )
        items = agents.ItemHelpers.input_to_new_input_list(input)
        instructions, messages = _conversation(items, self._run)
        has_schema = output_schema is not None and not output_schema.is_plain_text()
        request = ModelRequest(
            instructions="\n\n".join(filter(None, [system_instructions, *instructions])),
            messages=messages,
            tools=[ToolSpec(it.name, it.description, it.params_json_schema) for it in tools]
            + [ToolSpec(it.tool_name, it.tool_description, _schema_of(it)) for it in handoffs],
            output_schema=output_schema.json_schema() if output_schema and has_schema else None,
            parameters=_parameters(model_settings, self._run),
            is_main=self.is_main,
            is_streamed=self.is_streamed,
        )
        output = _output_items(await self._run.call_model(request))
        return agents.ModelResponse(output=output, usage=agents.Usage(requests=1), response_id=None)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        """Give the reply's text in one piece, since only a whole reply is journaled."""
        output = (await self.get_response(*args, **kwargs)).output
        response = responses.Response.model_construct(id=None, output=output, status="completed")
        if response.output_text:
            yield responses.ResponseTextDeltaEvent(
                type="response.output_text.delta",
                delta=response.output_text,
                item_id=_ITEM_ID,
                output_index=0,
                content_index=0,
                logprobs=[],
                sequence_number=0,
            )
        yield responses.ResponseCompletedEvent(
            type="response.completed", response=response, sequence_number=1
        )


class _MainModel(_Model, agents.RunHooks[Any]):
    """The model that speaks to the user. As a hook, it learns which agent is about to call it."""

    is_main = True

    async def on_llm_start(self, context: Any, agent: agents.Agent[Any], *_: Any) -> None:
        self.is_streamed = not agent.output_guardrails


def _schema_of(handoff: agents.Handoff) -> Json:
    return handoff.input_json_schema or {"type": "object", "properties": {}}


def _parameters(settings: agents.ModelSettings, run: CodeRun) -> Json:
    given = {it.name: getattr(settings, it.name) for it in fields(settings)}
    parameters: Json = {}
    for name, value in given.items():
        if value is None or name in _REPLACED or (name, value) == ("store", False):
            continue
        if name in _PASSED_ON or (name == "tool_choice" and value in ("auto", "required", "none")):
            parameters[name] = value
        elif name == "tool_choice" and isinstance(value, str):
            parameters[name] = {"type": "function", "function": {"name": value}}
        elif name == "reasoning":
            parameters |= {"reasoning_effort": value.effort} if value.effort else {}
        else:
            run.refuse(
                f"The model setting `{name}` can't be passed on to Stepwell's model. Remove it. A "
                "provider's own fields go in the `parameters` of the model in the agent's file."
            )
    return parameters


def _conversation(items: Iterable[Any], run: CodeRun) -> tuple[list[str], list[Message]]:
    """Return the system messages' texts, and the other messages."""
    instructions: list[str] = []
    messages: list[Message] = []
    for item in items:
        kind = item.get("role") or item.get("type")
        if kind in ("system", "developer"):
            instructions.append(_text(item["content"], run))
        elif kind == "user":
            messages.append(UserMessage(_text(item["content"], run)))
        elif kind == "assistant":
            messages.append(Reply(text=_text(item["content"], run)))
        elif kind == "function_call":
            call = ToolCall(id=item["call_id"], tool=item["name"], arguments=item["arguments"])
            if messages and isinstance(messages[-1], Reply):
                messages[-1] = replace(messages[-1], calls=(*messages[-1].calls, call))
            else:
                messages.append(Reply(calls=(call,)))
        elif kind == "function_call_output":
            messages.append(ToolMessage(item["call_id"], _text(item["output"], run)))
        else:
            run.refuse(f"An agent's input has an item of the type {kind}, which can't be sent.")
    return instructions, messages


def _text(content: Any, run: CodeRun) -> str:
    if isinstance(content, str):
        return content
    texts = []
    for part in content:
        if "text" not in part and "refusal" not in part:
            run.refuse(
                f"A message or a tool's result has an {part['type']}, and only text can be sent. "
                "Attach the file to the run, or have the tool return a `stepwell.File`."
            )
        texts.append(part["text"] if "text" in part else part["refusal"])
    return "\n".join(texts)


def _output_items(reply: Reply) -> list[Any]:
    if reply.stop == "length":  # The SDK's own model raises this for an incomplete response.
        raise agents.ModelBehaviorError("The model's reply was cut off at its token limit.")
    items: list[Any] = []
    if reply.text or not reply.calls:
        part: Any = responses.ResponseOutputText(
            type="output_text", text=reply.text, annotations=[]
        )
        if reply.stop == "filtered":
            refusal = reply.text or "The provider filtered the reply."
            part = responses.ResponseOutputRefusal(type="refusal", refusal=refusal)
        items.append(
            responses.ResponseOutputMessage(
                type="message", id=_ITEM_ID, role="assistant", status="completed", content=[part]
            )
        )
    return items + [
        responses.ResponseFunctionToolCall(
            type="function_call", call_id=call.id, name=call.tool, arguments=call.arguments
        )
        for call in reply.calls
    ]


class _JournaledTool(agents.FunctionTool):
    """Takes the place of a user's tool.

    It has no timeout, approval or output guardrail of its own. `_Invoker` applies the user's, so
    that a wait for approval does not time out and a rejected result is never journaled.
    """


@dataclass(frozen=True)
class _Invoker:
    tool: agents.FunctionTool
    run: CodeRun

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        arguments = parse_function_tool_arguments(text.strip() or "{}")
        if arguments is None:
            return "The arguments are not a JSON object, so the call was not made."
        approval = await evaluate_function_tool_approval(
            self.tool, context, json.dumps(arguments), context.tool_call_id
        )
        origin = get_function_tool_origin(self.tool)
        request = ToolRequest(
            id=context.tool_call_id,
            name=self.tool.name,
            arguments=arguments,
            function=getattr(getattr(self.tool, "__wrapped__", None), "__name__", ""),
            needs_approval=approval.outcome == "require_approval",
            uses_state=self._takes_context(),
            is_agent=origin is not None and origin.type == agents.ToolOriginType.AGENT_AS_TOOL,
        )
        outcome = await self.run.call_tool(request, lambda given: self._execute(context, given))
        # The SDK shows the model `str(value)`, which must not differ from the journaled text.
        is_faithful = outcome.value is not None and str(outcome.value) == outcome.text
        return outcome.value if is_faithful else outcome.text

    def _takes_context(self) -> bool:
        function = getattr(self.tool, "__wrapped__", None)
        shown = self.tool.params_json_schema.get("properties", {})
        return function is None or any(
            name not in shown for name in inspect.signature(function).parameters
        )

    async def _execute(self, context: ToolContext[Any], arguments: Json) -> ToolOutcome | WaitFor:
        context.tool_arguments = json.dumps(arguments)
        returned = await invoke_function_tool(
            function_tool=self.tool, context=context, arguments=context.tool_arguments
        )
        if rejection := await self._rejection(context, returned):
            return rejection
        if outcome := stepwell_outcome(returned):
            return outcome
        failure = agents.default_tool_error_function(context, Exception())
        if isinstance(returned, str):
            return ToolOutcome(returned, is_error=returned == failure)
        assert context.tool_call is not None
        item = agents.ItemHelpers.tool_call_output_item(
            context.tool_call, returned, output_json_schema=self.tool.output_json_schema
        )
        return ToolOutcome(_text(item["output"], self.run), value=returned)

    async def _rejection(self, context: ToolContext[Any], returned: Any) -> ToolOutcome | None:
        agent: Any = context.agent
        for guardrail in self.tool.tool_output_guardrails or ():
            data = agents.ToolOutputGuardrailData(context=context, agent=agent, output=returned)
            verdict = await guardrail.run(data)
            if verdict.behavior["type"] == "raise_exception":
                raise agents.ToolOutputGuardrailTripwireTriggered(guardrail, verdict)
            if verdict.behavior["type"] == "reject_content":
                return ToolOutcome(verdict.behavior["message"], is_error=True)
        return None


async def _get_journaled_tools(agent: agents.Agent[Any], run_context: Any) -> list[Any]:
    run = current_run()
    if run is None:
        return await _get_all_tools(agent, run_context)
    if problem := _problem(agent):
        run.refuse(problem)
    tools: list[Any] = await _get_all_tools(agent, run_context)
    return [
        _JournaledTool(
            name=tool.name,
            description=tool.description,
            params_json_schema=tool.params_json_schema,
            on_invoke_tool=_Invoker(tool, run).invoke,
            strict_json_schema=False,  # The user's tool has already made its schema strict.
            tool_input_guardrails=tool.tool_input_guardrails,
            custom_data_extractor=tool.custom_data_extractor,
        )
        for tool in tools
    ]


_get_all_tools = agents.Agent.get_all_tools
agents.Agent.get_all_tools = _get_journaled_tools  # type: ignore[assignment]
set_default_agent_runner(_Runner())
# The SDK sends its traces to OpenAI by default, and each replay would send them again.
agents.set_tracing_disabled(True)
