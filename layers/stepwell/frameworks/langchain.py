"""Runs LangChain's agents and chains, and LangGraph's graphs.

A compiled graph hides its model and its tools in closures, and middleware reaches only the agent
that lists it. So the hooks are on the base classes of models, tools and graphs, where they also see
sub-agents and hand-built nodes. Outside a run, each hook calls the method that it replaced.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any, NoReturn

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatResult
from langchain_core.runnables import Runnable, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools import base as tools_module
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from stepwell.errors import ProjectError, RunError
from stepwell.frameworks.adapter import (
    CodeRun,
    ModelRequest,
    ToolOutcome,
    ToolRequest,
    current_run,
    stepwell_outcome,
)
from stepwell.frameworks.langchain_models import json_object, to_request, to_result
from stepwell.frameworks.requests import CURRENT_TOOL
from stepwell.tools.spec import WaitFor

_MIDDLEWARE_NODES = (".before_agent", ".before_model", ".after_model", ".after_agent")
# A session's history stands in for these keys of a checkpoint.
_CONVERSATION_KEYS = {"messages", "structured_response", "jump_to", "remaining_steps"}
_USE_APPROVE = "List the tools that need a person under `approve` in the agent's file instead."
# While a tool runs, this names the graph's task that called it.
_CALLING_TASK: ContextVar[str | None] = ContextVar("stepwell_calling_task", default=None)


def accepts(agent: object) -> bool:
    if isinstance(agent, StateGraph):
        raise ProjectError("the graph is not compiled. Name the result of its `compile()`.")
    if isinstance(agent, Pregel):
        problem = _problem(_without_checkpointer(agent))
        if problem:
            raise ProjectError(problem)
    return isinstance(agent, Runnable)


async def run(agent: Runnable[Any, Any], deps: Any, run: CodeRun) -> Any:
    options: dict[str, Any] = {}
    if isinstance(agent, Pregel):
        agent, options = _without_checkpointer(agent), {"context": deps}
    elif deps is not None:
        run.refuse("only a graph takes a context. Return the chain by itself from the function.")
    if _has_sync_only_middleware(agent):
        output = await asyncio.to_thread(agent.invoke, _input(agent, run), **options)
    else:
        output = await agent.ainvoke(_input(agent, run), **options)
    if isinstance(output, dict):
        if "__interrupt__" in output:
            run.refuse(f"`interrupt()` needs a checkpointer to resume from. {_USE_APPROVE}")
        if output.get("structured_response") is not None:
            return output["structured_response"]
        if output.get("messages"):
            output = convert_to_messages(output["messages"][-1:])[0]
    if getattr(output, "invalid_tool_calls", None):  # An agent stops at these, with no answer.
        raise RunError("The model's last tool call was not valid JSON.", code="invalid_output")
    return str(output.text) if isinstance(output, BaseMessage) else output


def _input(agent: Runnable[Any, Any], run: CodeRun) -> Any:
    keys = _state_keys(agent)
    if "messages" in keys:
        return {"messages": [HumanMessage(run.input)]}
    fields = json_object(run.input)
    if keys and (fields is None or fields.keys() - keys):
        run.refuse(
            "the graph's state has no `messages`, so the input must be a JSON object with keys "
            f"among {', '.join(sorted(keys))}."
        )
    return run.input if fields is None else fields


def _state_keys(agent: object) -> set[str]:
    builder = getattr(agent, "builder", None)
    return set(builder.channels) if isinstance(builder, StateGraph) else set()


def _without_checkpointer(graph: Pregel[Any, Any, Any, Any]) -> Pregel[Any, Any, Any, Any]:
    """Drop a checkpointer that keeps only the conversation, since the session keeps that."""
    keys = _state_keys(graph)
    if graph.checkpointer and "messages" in keys and keys <= _CONVERSATION_KEYS:
        return graph.copy({"checkpointer": None})
    return graph


def _problem(graph: Pregel[Any, Any, Any, Any]) -> str | None:
    """Say why this graph would not replay as it first ran, if it wouldn't."""
    if any(name.startswith("HumanInTheLoopMiddleware.") for name in graph.nodes):
        return f"HumanInTheLoopMiddleware needs a checkpointer to resume from. {_USE_APPROVE}"
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        return f"`interrupt_before` and `interrupt_after` need a checkpointer. {_USE_APPROVE}"
    if isinstance(graph.checkpointer, BaseCheckpointSaver) or graph.checkpointer is True:
        return (
            "a checkpointer would carry the graph's state into its own replay. Remove "
            "`checkpointer=`, and have tools keep what must outlive a turn."
        )
    if isinstance(graph.store, InMemoryStore):
        return (
            "each worker would have a different InMemoryStore. Give the graph a store that is "
            "kept in a database, and use it from tools."
        )
    return None


def _has_sync_only_middleware(agent: object) -> bool:
    """Whether `ainvoke` would fail, on middleware that has `wrap_*` but not `awrap_*`.

    An agent does not list its middleware, so this looks through its nodes' closures for the base
    class's `awrap_*` methods, which only raise.
    """
    pending: list[Any] = [agent]
    seen: dict[int, Any] = {}
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Pregel):
            for node in value.nodes.values():
                pending += [node.bound, *getattr(node.bound, "__dict__", {}).values()]
        elif inspect.ismethod(value):
            if value.__qualname__.startswith("AgentMiddleware.awrap_"):
                return True
        elif inspect.isfunction(value) and value.__code__.co_freevars:
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # The variable has not been assigned.
                    pending.append(cell.cell_contents)
    return False


def _hook(owner: Any, *names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Within a run, call the decorated function with the run and the original, in its place."""

    def install(replacement: Callable[..., Any], name: str) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            run = current_run()
            if run is None:
                return original(*args, **kwargs)
            return replacement(run, original, *args, **kwargs)

        @wraps(original)
        async def hooked_async(*args: Any, **kwargs: Any) -> Any:
            return await hooked(*args, **kwargs)

        setattr(owner, name, hooked_async if inspect.iscoroutinefunction(original) else hooked)

    def decorate(replacement: Callable[..., Any]) -> Callable[..., Any]:
        for name in names:
            install(replacement, name)
        return replacement

    return decorate


@_hook(Pregel, "stream", "astream")
def _start_graph(run: CodeRun, original: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
    problem = _problem(graph)
    if problem:
        run.refuse(problem)
    # A node that one worker's cache skipped would make calls in another worker's replay.
    return original(graph if graph.cache is None else graph.copy({"cache": None}), *args, **kwargs)


@_hook(BaseChatModel, "_generate_with_cache")
def _generate(run: CodeRun, _: Any, *args: Any, **kwargs: Any) -> ChatResult:
    request = _model_request(run, *args, **kwargs)
    return to_result(run.call_model_sync(request), request)


@_hook(BaseChatModel, "_agenerate_with_cache")
async def _agenerate(run: CodeRun, _: Any, *args: Any, **kwargs: Any) -> ChatResult:
    request = _model_request(run, *args, **kwargs)
    return to_result(await run.call_model(request), request)


def _model_request(
    run: CodeRun,
    model: BaseChatModel,
    messages: list[BaseMessage],
    run_manager: Any = None,
    **options: Any,
) -> ModelRequest:
    node = getattr(run_manager, "metadata", {}).get("langgraph_node", "")
    is_hidden = TAG_NOSTREAM in getattr(run_manager, "tags", ()) or node.endswith(_MIDDLEWARE_NODES)
    return to_request(run, model, messages, options=options, is_main=not is_hidden)


@_hook(BaseChatModel, "_should_stream")
def _should_stream(*_: Any, **__: Any) -> bool:
    """Have `stream` and `astream` yield the whole reply of `invoke`, which is journaled."""
    return False


@_hook(BaseChatModel, "_chat_model_stream_v3", "_achat_model_stream_v3")
def _refuse_event_stream(run: CodeRun, *_: Any, **__: Any) -> NoReturn:
    run.refuse("a model's `stream_events` would bypass the journal. Call `stream` or `invoke`.")


@_hook(BaseLLM, "generate", "agenerate", "stream", "astream")
def _refuse_completion(run: CodeRun, _: Any, model: BaseLLM, *__: Any, **___: Any) -> NoReturn:
    run.refuse(f"{type(model).__name__} would bypass the journal. Use a chat model.")


@_hook(StructuredTool, "ainvoke")
@_hook(Tool, "ainvoke")
def _ainvoke_tool(_: CodeRun, __: Any, *args: Any, **kwargs: Any) -> Any:
    """Go through `arun` for a plain function too, so that a call that waits holds no thread."""
    return BaseTool.ainvoke(*args, **kwargs)


@_hook(BaseTool, "run")
def _run_tool(
    run: CodeRun, original: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any
) -> Any:
    call = _ToolCall(run, tool, tool_input, kwargs.get("tool_call_id"))
    if call.is_part_of_a_tool:
        return original(tool, tool_input, *args, **kwargs)

    def execute(arguments: dict[str, Any]) -> ToolOutcome | WaitFor:
        with call.executing(arguments) as given:
            return call.to_outcome(original(tool, given, *args, **kwargs))

    return call.from_outcome(run.call_tool_sync(call.request, execute))


@_hook(BaseTool, "arun")
async def _arun_tool(
    run: CodeRun, original: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any
) -> Any:
    call = _ToolCall(run, tool, tool_input, kwargs.get("tool_call_id"))
    if call.is_part_of_a_tool:
        return await original(tool, tool_input, *args, **kwargs)

    async def execute(arguments: dict[str, Any]) -> ToolOutcome | WaitFor:
        with call.executing(arguments) as given:
            return call.to_outcome(await original(tool, given, *args, **kwargs))

    return call.from_outcome(await run.call_tool(call.request, execute))


@_hook(tools_module, "_format_output")
def _format_output(
    _: CodeRun, original: Any, content: Any, artifact: Any, call_id: str | None, *args: Any
) -> Any:
    """Keep a `WaitFor` or a file from being turned into its `repr`."""
    outcome = stepwell_outcome(content) if call_id else None
    return outcome or original(content, artifact, call_id, *args)


class _ToolCall:
    """One call to a tool, on its way to the journal and back."""

    def __init__(self, run: CodeRun, tool: BaseTool, tool_input: Any, call_id: str | None) -> None:
        self._run, self._input = run, tool_input
        self._task = ensure_config()["metadata"].get("langgraph_checkpoint_ns", "")
        # A tool's code may use another tool as a plain function. The outer call covers both.
        calling_task = _CALLING_TASK.get()
        if calling_task is None and CURRENT_TOOL.get():  # The outer tool is another framework's.
            calling_task = ""
        self.is_part_of_a_tool = not call_id and calling_task == self._task
        if isinstance(tool_input, dict):
            arguments = tool._filter_injected_args(tool_input)
            self._injected = {key: tool_input[key] for key in tool_input.keys() - arguments.keys()}
        else:
            arguments, self._injected = {next(iter(tool.args), "input"): tool_input}, {}
        arguments = to_jsonable_python(arguments, serialize_unknown=True)
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        self.request = ToolRequest(
            id=call_id or "",
            name=tool.name,
            arguments=arguments,
            function=getattr(function, "__name__", ""),
        )

    @contextmanager
    def executing(self, arguments: dict[str, Any]) -> Iterator[Any]:
        """Give the tool's input, and check afterwards that the tool left the state alone."""
        before = self._describe_state()
        token = _CALLING_TASK.set(self._task)
        try:
            is_unchanged = arguments == self.request.arguments
            yield self._input if is_unchanged else arguments | self._injected
        finally:
            _CALLING_TASK.reset(token)
        if self._describe_state() != before:
            self._run.refuse(
                f"`{self.request.name}` changed the graph's state in place, which a replay would "
                "lose. Return `Command(update=...)` from it instead."
            )

    def _describe_state(self) -> list[str]:
        states = (getattr(it, "state", it) for it in self._injected.values())
        return [repr(it) for it in states if isinstance(it, dict | list | set)]

    def to_outcome(self, returned: Any) -> ToolOutcome | WaitFor:
        if isinstance(returned, ToolOutcome):
            return returned
        outcome = stepwell_outcome(returned)
        if outcome:
            return outcome
        message = self._find_message(returned)
        if message is None:
            text = "" if self.request.id else str(returned)
            return ToolOutcome(text, value=True, data=[returned])
        text, is_error = str(message.text), message.status == "error"
        if message is returned and isinstance(message.content, str) and message.artifact is None:
            return ToolOutcome(text, is_error=is_error)
        return ToolOutcome(text, is_error=is_error, value=True, data=[returned])

    def from_outcome(self, outcome: ToolOutcome) -> Any:
        """Rebuild what the tool returned. `value` is None if its text has been replaced."""
        status = "error" if outcome.is_error else "success"
        if not self.request.id:
            return outcome.data[0] if outcome.value else outcome.text
        if outcome.data is None:
            return ToolMessage(
                outcome.text, tool_call_id=self.request.id, name=self.request.name, status=status
            )
        returned = outcome.data[0]
        message = self._find_message(returned)
        if message is not None and outcome.value is None:
            message.content, message.status = outcome.text, status  # type: ignore[assignment]
        return returned

    def _find_message(self, value: Any) -> ToolMessage | None:
        """Find the message that answers this call, which may be in a `Command`'s update."""
        if isinstance(value, ToolMessage):
            return value if value.tool_call_id == self.request.id else None
        if isinstance(value, Command):
            update = value.update
            return self._find_message(list(update.values()) if isinstance(update, dict) else update)
        for index, item in enumerate(value if isinstance(value, list) else ()):
            if isinstance(item, dict) and item.get("tool_call_id") == self.request.id:
                value[index] = convert_to_messages([item])[0]
            found = self._find_message(value[index])
            if found is not None:
                return found
        return None
