"""Runs Strands agents.

A Strands agent keeps its conversation, its state and a lock in itself, and is usually a global that
every user of a worker would share. Strands has no way to copy one. So importing this module hooks
`Agent`: inside a run, every attribute of an agent is that of a copy which belongs to the run, and
which has the journaled model and middleware. Code that names the global, as a tool that calls a
sub-agent does, thus reaches the copy too. Outside a run, the hooks do nothing.
"""

import asyncio
import copy
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Self
from weakref import WeakKeyDictionary

import strands._async
from opentelemetry.trace import NoOpTracer
from strands import Agent
from strands.handlers import PrintingCallbackHandler, null_callback_handler
from strands.interrupt import InterruptException
from strands.middleware import (
    ExecuteToolContext,
    ExecuteToolStage,
    InvokeModelContext,
    InvokeModelStage,
    ToolResultEvent,
)
from strands.models import Model
from strands.multiagent import MultiAgentBase, Swarm
from strands.multiagent._agent_tool_streamer import _strip_parent_loop_keys
from strands.multiagent.graph import Graph
from strands.telemetry import EventLoopMetrics, get_tracer
from strands.tools.decorator import DecoratedFunctionTool

from stepwell.errors import ProjectError
from stepwell.frameworks.adapter import (
    CURRENT_RUN,
    CodeRun,
    ToolOutcome,
    ToolRequest,
    current_run,
    stepwell_outcome,
)
from stepwell.frameworks.registry import require_attributes
from stepwell.frameworks.strands_models import DIRECT_CALL_ID, JournaledModel, text_of
from stepwell.text import Json
from stepwell.tools.spec import WaitFor

# The options that can't be made durable: the attribute that holds each, and what to use instead.
_REFUSED = {
    "session_manager": ("_session_manager", "Stepwell keeps each session's history."),
    "memory_manager": ("memory_manager", "Set `memory` in the agent's file."),
    "context_manager": ("context_manager", "Stepwell keeps a long history within the window."),
    "checkpointing": ("_checkpointing", "Stepwell journals every call."),
    "background_tasks": ("_background_tasks", "A tool can return `stepwell.WaitFor`."),
    "a ModelRouter": ("_model_router", "The agent's file names the model and its fallbacks."),
}
# The private attributes of an agent that this module reads or replaces.
_PRIVATE = (
    *(attribute for attribute, _ in _REFUSED.values()),
    "_cancel_lock",
    "_cancel_signal",
    "_concurrency",
    "_deferred_cancel",
    "_interrupt_state",
    "_middleware_registry._handlers",
    "_model_state",
    "hooks._registered_callbacks",
    "state._data",
    "tool_registry._tool_providers",
)
_NO_MULTI_AGENT = (
    "A Strands Graph or Swarm keeps its progress outside the journal. Give each of its agents a "
    "file, and join them with a team or a workflow, or call them as tools."
)
_NO_INTERRUPTS = (
    "A Strands interrupt can't be answered. List the tool under `approve` in the agent's file, or "
    "have it return `stepwell.WaitFor`."
)


def accepts(agent: object) -> bool:
    if isinstance(agent, MultiAgentBase):
        raise ProjectError(_NO_MULTI_AGENT)
    if not isinstance(agent, Agent):
        return False
    require_attributes(__name__, agent, _PRIVATE)
    if problem := _problem(agent):
        raise ProjectError(problem)
    return True


async def run(agent: Agent, deps: Any, run: CodeRun) -> Any:
    if deps is not None and not isinstance(deps, Mapping):
        run.refuse("A Strands agent's deps are its `invocation_state`, so they must be a dict.")
    agent._stepwell.is_main = True  # type: ignore[attr-defined]
    result = await agent.invoke_async(run.input, invocation_state=dict(deps or {}))
    if result.structured_output is not None:
        return result.structured_output
    return str(result).removesuffix("\n")


def _problem(agent: Agent) -> str | None:
    """Return why this agent can't be made durable, if it can't."""
    for option, (attribute, instead) in _REFUSED.items():
        if getattr(agent, attribute) not in (None, False):
            return f"The agent {agent.name} has {option}, which a replay can't restore. {instead}"
    for tool in agent.tool_registry.registry.values():
        if getattr(tool, "_preserve_context", False):
            return (
                f"The tool {tool.tool_name} has `preserve_context`, but a replay does not restore "
                "a sub-agent's conversation. Pass it what it needs in each call."
            )
    return None


@dataclass
class _Scope:
    """The copies of agents that belong to a run, or to one tool call in it.

    A replay skips a tool call that has finished, so nothing that the call left in a sub-agent may
    outlive it. A call therefore shares only the agents that are waiting for it, its `callers`.
    """

    parent: "_Scope | None" = None
    callers: tuple[Agent, ...] = ()
    copies: dict[Agent, Agent] = field(default_factory=dict)

    def nearest(self, agent: Agent) -> Agent:
        if agent in self.copies:
            return self.copies[agent]
        return self.parent.nearest(agent) if self.parent else agent

    def copy_of(self, agent: Agent) -> Agent:
        if agent not in self.copies:
            nearest = self.nearest(agent)
            self.copies.setdefault(agent, nearest if nearest in self.callers else _copy(nearest))
        return self.copies[agent]


_RUN_SCOPES: WeakKeyDictionary[CodeRun, _Scope] = WeakKeyDictionary()
_CALL_SCOPE: ContextVar[_Scope | None] = ContextVar("stepwell_strands_scope", default=None)
_BLOCKS_EVENT_LOOP = ContextVar("stepwell_strands_blocks_event_loop", default=False)


class _BlockingCall(ThreadPoolExecutor):
    """The pool in which Strands runs a synchronous call. It notes whether a loop waits for that."""

    def __enter__(self) -> Self:
        is_on_a_loop = asyncio._get_running_loop() is not None
        self._token = _BLOCKS_EVENT_LOOP.set(is_on_a_loop or _BLOCKS_EVENT_LOOP.get())
        return self

    def __exit__(self, *_: Any) -> None:
        _BLOCKS_EVENT_LOOP.reset(self._token)
        self.shutdown()


def _scope(run: CodeRun) -> _Scope:
    return _CALL_SCOPE.get() or _RUN_SCOPES.setdefault(run, _Scope())


def _run() -> CodeRun:
    """Return the current run. No copy holds its run, so that `_RUN_SCOPES` lets go of both."""
    run = current_run()
    assert run is not None
    if _BLOCKS_EVENT_LOOP.get():
        run.refuse(
            "Async code or a hook made a blocking call to a Strands agent, which would stop the "
            "event loop that answers it. Await `invoke_async`, or call it in a plain `def` tool."
        )
    return run


def _resolve(agent: Agent) -> Agent:
    """Return the object whose attributes stand for this agent's."""
    run, attributes = current_run(), object.__getattribute__(agent, "__dict__")
    is_being_built = "tool_registry" not in attributes
    if run is None or is_being_built or "_stepwell" in attributes:
        return agent
    return _scope(run).copy_of(agent)


def _outside_runs(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def outside(*args: Any, **kwargs: Any) -> Any:
        token = CURRENT_RUN.set(None)
        try:
            return function(*args, **kwargs)
        finally:
            CURRENT_RUN.reset(token)

    return outside


@_outside_runs
def _copy(agent: Any) -> Agent:
    """Return an agent that shares nothing with this one that Strands changes as it runs."""
    new = copy.copy(agent)
    for name in ("messages", "state", "_model_state"):
        setattr(new, name, copy.deepcopy(getattr(agent, name)))
    new.conversation_manager = copy.copy(agent.conversation_manager)
    new._concurrency = type(agent._concurrency)(agent.concurrent_invocation_mode)
    new._interrupt_state = type(agent._interrupt_state)()
    new._cancel_signal, new._cancel_lock = threading.Event(), threading.Lock()
    new.event_loop_metrics = EventLoopMetrics()
    new.tool_caller = Agent.ToolCaller(new)
    if isinstance(agent.callback_handler, PrintingCallbackHandler):
        new.callback_handler = null_callback_handler  # It would write conversations to the logs.
    new.model = JournaledModel(agent.model, _run)
    new.aux_model = JournaledModel(agent.aux_model, _run)

    new.tool_registry = tools = copy.copy(agent.tool_registry)
    tools.registry, tools.dynamic_tools = dict(tools.registry), dict(tools.dynamic_tools)
    tools._tool_providers = []  # Otherwise collecting the copy would close the MCP clients.

    new.hooks = copy.copy(agent.hooks)
    new.hooks._registered_callbacks = {
        event: [it for it in entries if _owner(it.callback) is not agent.conversation_manager]
        for event, entries in agent.hooks._registered_callbacks.items()
    }
    new.hooks.add_hook(new.conversation_manager)

    new._stepwell = journal = _Middleware()
    new._middleware_registry = copy.copy(agent._middleware_registry)
    new._middleware_registry._handlers = {
        stage: [it for it in entries if not isinstance(_owner(it.handler), _Middleware)]
        for stage, entries in agent._middleware_registry._handlers.items()
    }
    # The last middleware is the innermost, so the user's own is replayed around the journal.
    new.add_middleware(InvokeModelStage, journal.invoke_model)
    new.add_middleware(ExecuteToolStage, journal.execute_tool)
    return new  # type: ignore[no-any-return]


def _owner(method: object) -> object:
    return getattr(method, "__self__", None)


@dataclass
class _Middleware:
    """Journals the calls of one copy of an agent.

    Attributes:
        is_main: Whether the agent speaks to the user.
        shared: The entries of `invocation_state` that came from the user's code. The rest are
            Strands' own, and can't be journaled.
    """

    is_main: bool = False
    shared: dict[str, Any] = field(default_factory=dict)

    def invoke_model(self, context: InvokeModelContext, call_next: Any) -> Any:
        return call_next(
            context.replace(model=JournaledModel(context.model, _run, is_main=self.is_main))
        )

    async def execute_tool(
        self, context: ExecuteToolContext, call_next: Any
    ) -> AsyncGenerator[Any, None]:
        tool, use = context.tool, context.tool_use
        if tool is None or tool.tool_type == "structured_output":  # Strands answers these itself.
            async for event in call_next(context):
                yield event
            return
        request = ToolRequest(
            id="" if DIRECT_CALL_ID.fullmatch(use["toolUseId"]) else use["toolUseId"],
            name=tool.tool_name,
            arguments=use["input"] if isinstance(use["input"], dict) else {"input": use["input"]},
            function=getattr(inspect.unwrap(tool), "__name__", ""),  # type: ignore[arg-type]
            uses_state=_can_reach_state(tool, context.agent),
            is_agent=_wraps_agent(tool),
        )
        state = context.invocation_state
        self.shared.update({key: state[key] for key in self.shared if key in state})
        known = set(self.shared)
        outcome = await _run().call_tool(
            request, lambda arguments: self._execute(context, arguments, call_next)
        )
        for key in known - self.shared.keys():
            state.pop(key, None)
        state.update(self.shared)
        value: Any = outcome.value or ([{"text": outcome.text}], None)
        content, exception = value
        status: Any = "error" if outcome.is_error else "success"
        yield ToolResultEvent(
            {"toolUseId": use["toolUseId"], "status": status, "content": content},
            exception=exception,
        )

    async def _execute(
        self, context: ExecuteToolContext, arguments: Json, call_next: Any
    ) -> ToolOutcome | WaitFor:
        run, agent = _run(), context.agent
        assert isinstance(agent, Agent)
        # The tool gets a copy, so that its changes reach the agent only through the journal.
        given = context.invocation_state | self.shared
        before, state = _unjournaled(agent), dict(given)
        scope, returned = _scope(run), list[Any]()
        token = _CALL_SCOPE.set(_Scope(parent=scope, callers=(*scope.callers, agent)))
        try:
            use: Any = {**context.tool_use, "input": arguments}
            tool = _for_one_call(context.tool, returned)
            changed = context.replace(tool=tool, tool_use=use, invocation_state=state)
            async for event in call_next(changed):
                last = event
        except InterruptException:
            last = None
        finally:
            _CALL_SCOPE.reset(token)
        if not isinstance(last, ToolResultEvent):
            run.refuse(_NO_INTERRUPTS)
        for name, value in _unjournaled(agent).items():
            if value != before[name]:
                run.refuse(
                    f"The tool {tool.tool_name} changed its agent's {name}, which a replay would "
                    "not do. Keep the change in `agent.state`, and act on that in a hook."
                )
        for key in given.keys() - state.keys():
            self.shared.pop(key, None)
        self.shared.update({key: it for key, it in state.items() if given.get(key, ...) is not it})
        if returned and (outcome := stepwell_outcome(returned[0])):
            return outcome
        result = last.tool_result
        return ToolOutcome(
            text_of(result["content"], run),
            is_error=result["status"] == "error",
            value=(result["content"], last.exception),
        )


def _unjournaled(agent: Agent) -> dict[str, Any]:
    """Return what a tool could change in its agent, other than the state that is journaled."""
    return {
        "messages": list(agent.messages),
        "state object": id(agent.state),
        "system prompt": agent.system_prompt,
        "tools": [*agent.tool_registry.registry, *agent.tool_registry.dynamic_tools],
        "cancel signal": (agent.cancel_signal.is_set(), agent._deferred_cancel),
    }


def _wraps_agent(tool: Any) -> bool:
    return tool.tool_type == "agent" and isinstance(getattr(tool, "agent", None), Agent)


def _can_reach_state(tool: Any, agent: object) -> bool:
    """Whether a tool is handed its agent or its context, or names that agent in its body."""
    if not isinstance(tool, DecoratedFunctionTool):
        return True
    function = inspect.unwrap(tool)
    shown = {"self", *tool.tool_spec["inputSchema"]["json"].get("properties", ())}
    if not inspect.isfunction(function) or inspect.signature(function).parameters.keys() - shown:
        return True
    named = inspect.getclosurevars(function)
    values = [*named.nonlocals.values(), *named.globals.values()]
    return any(isinstance(it, Agent) and _resolve(it) is agent for it in values)


def _for_one_call(tool: Any, returned: list[Any]) -> Any:
    """Return the tool to run. A function's own return value is added to `returned`."""
    if _wraps_agent(tool):  # The wrapper holds a lock, which every run would share.
        return tool.agent.as_tool(name=tool.tool_name, delegate=tool.delegate)
    if not isinstance(tool, DecoratedFunctionTool):
        return tool

    def keep(use_id: str, result: Any, exception: Exception | None = None) -> Any:
        returned.append(result)
        return tool._wrap_tool_result(use_id, result, exception)

    keeping: Any = copy.copy(tool)
    keeping._wrap_tool_result = keep
    return keeping


async def _stream_journaled(
    agent: Any, prompt: Any = None, *, invocation_state: Json | None = None, **options: Any
) -> AsyncGenerator[Any, None]:
    """Start an invocation. Every way to call an agent comes here."""
    run = current_run()
    if run is not None:
        agent = _resolve(agent)
        if problem := _problem(agent):
            run.refuse(problem)
        invocation_state = {} if invocation_state is None else invocation_state
        own = {"request_state": invocation_state.setdefault("request_state", {})}
        agent._stepwell.shared = _strip_parent_loop_keys(invocation_state) | own
        run.track(agent._stepwell.shared)
        run.track(agent.state._data)
    events = _stream_async(agent, prompt, invocation_state=invocation_state, **options)
    async with aclosing(events):
        async for event in events:
            if run is not None and "result" in event and event["result"].interrupts:
                run.refuse(_NO_INTERRUPTS)
            yield event


def _refused_in_runs(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def refusing(*args: Any, **kwargs: Any) -> Any:
        if run := current_run():
            run.refuse(_NO_MULTI_AGENT)
        return method(*args, **kwargs)

    return refusing


def _get_attribute(agent: Agent, name: str) -> Any:
    # `isinstance` reads `__class__`, which is no reason to make a copy.
    return object.__getattribute__(agent if name == "__class__" else _resolve(agent), name)


def _set_attribute(agent: Agent, name: str, value: Any) -> None:
    target = _resolve(agent)
    if target is not agent and name in ("model", "aux_model") and isinstance(value, Model):
        value = JournaledModel(value, _run)
    object.__setattr__(target, name, value)


_stream_async: Any = Agent.stream_async
for _kind, _name, _hook in [
    (Agent, "__getattribute__", _get_attribute),
    (Agent, "__setattr__", _set_attribute),
    (Agent, "__init__", _outside_runs(Agent.__init__)),
    (Agent, "__del__", _outside_runs(Agent.__del__)),
    (Agent, "stream_async", _stream_journaled),
    (strands._async, "ThreadPoolExecutor", _BlockingCall),
    (Graph, "stream_async", _refused_in_runs(Graph.stream_async)),
    (Swarm, "stream_async", _refused_in_runs(Swarm.stream_async)),
]:
    setattr(_kind, _name, _hook)
# Each replay would export its spans again. Stepwell exports the run's trace from the journal.
get_tracer().tracer = NoOpTracer()
