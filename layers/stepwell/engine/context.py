"""What a strategy sees. All that it does through `Run` is journaled, budgeted and cancellable."""

from collections.abc import Coroutine, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Generic, Protocol, Self, TypeVar

from pydantic_core import to_jsonable_python

from stepwell.engine import lookups
from stepwell.engine.effects import Abandon, Ask, Call, Clock, Effect, Emit, Random, Served
from stepwell.engine.handoff import note_handoff
from stepwell.engine.lookups import Function, Lookup
from stepwell.engine.replay import Fork
from stepwell.engine.task import Answer, Task
from stepwell.errors import LimitExceeded, RunError, ToolError, nearest
from stepwell.memory import scratchpad
from stepwell.memory.sessions import shown_arguments
from stepwell.models.messages import Message, Reply, ToolCall, ToolMessage, UserMessage
from stepwell.models.prompt.prefixes import PrefixCache
from stepwell.project.config import Agent, StrategyChoice
from stepwell.project.prompts.registry import Prompts
from stepwell.text import clean_json
from stepwell.tools.spec import ToolSpec

T = TypeVar("T")
_UNUSABLE = ("invalid_output", "content_filtered")
_SHOWN = 2000  # Characters of an input or a result, in an event.
_CUT_SHORT = "This call was cut short. It may or may not have taken effect."


class Nesting(Protocol):
    """Starts the strategies that the run is pinned to."""

    async def solve(self, run: "Run", task: Task, choice: StrategyChoice) -> Answer: ...

    async def before_delegation(self, run: "Run", task: Task) -> Task: ...

    async def assign(self, run: "Run", task: Task, choice: StrategyChoice) -> Answer: ...


@dataclass(frozen=True)
class Run:
    id: str
    tenant: str
    user: str | None
    session: str
    context: Mapping[str, Any]
    agents: Mapping[str, Agent]
    prompts: Prompts
    _nesting: Nesting
    _hashes: PrefixCache[Any] = field(default_factory=PrefixCache, compare=False, repr=False)

    async def ask(
        self,
        task: Task,
        messages: str | Sequence[Message],
        *,
        tools: Sequence[str] = (),
        served: Iterable[ToolSpec] = (),
        instructions: str | None = None,
        aloud: bool = False,
        **parameters: Any,
    ) -> Reply:
        """Call the task's agent's model, with `parameters` such as `temperature`.

        A reply that is `aloud` streams to the user and joins the session's history. Only the main
        line of a strategy can speak: in a branch, `aloud` does nothing.
        """
        reply: Reply = await _perform(
            Ask(
                agent=task.agent,
                instructions=self.instructions(task) if instructions is None else instructions,
                messages=(UserMessage(messages),) if isinstance(messages, str) else tuple(messages),
                tools=tuple(tools),
                output_schema=task.output_schema,
                parameters=parameters,
                with_history=task.with_history,
                aloud=aloud,
                briefing=task.briefing,
                attachments=task.attachments,
                served=tuple(served),
                notes=task.notes,
                hashes=self._hashes,
            )
        )
        return reply

    async def call(self, task: Task, call: ToolCall) -> ToolMessage:
        """Make a call with one of the task's agent's tools. A failure is a result too."""
        client_tool = task.reachable_client_tools.get(call.tool)
        result: ToolMessage = await _perform(Call(task.agent, call, client_tool))
        return result

    async def serve(self, call: ToolCall, work: Coroutine[Any, Any, str]) -> ToolMessage:
        """Answer a call to a `served` tool with what `work` returns, or with its ToolError."""
        named = {"id": call.id, "tool": call.tool}
        called = clean_json({**named, "arguments": shown_arguments(call)})
        with closing(work):  # It may be abandoned before it has begun.
            await _perform(Served("tool.called", called, ToolMessage(call.id, _CUT_SHORT, True)))
            try:
                result = ToolMessage(call.id, await work)
            except ToolError as error:
                result = ToolMessage(call.id, error.message, is_error=True)
        shown = {"content": result.content[:_SHOWN], "truncated": len(result.content) > _SHOWN}
        await _perform(Served("tool.result", named | shown | {"is_error": result.is_error}, result))
        return result

    async def solve(self, task: Task, strategy: str | StrategyChoice) -> Answer:
        """Have another strategy do the task, for the same agent."""
        deeper = replace(task, depth=task.depth + 1)
        return await self._nesting.solve(self, deeper, StrategyChoice.model_validate(strategy))

    async def delegate(
        self, task: Task, agent: str, strategy: str | StrategyChoice | None = None
    ) -> Answer:
        """Have an agent do the task, with its own instructions, tools, memory and strategy."""
        return await self._assign(task, self._for(agent, task), strategy)

    async def hand_off(self, task: Task, agent: str, note: str = "") -> Answer:
        """Delegate for good. If the task is the user's own, so are the session's next turns."""
        theirs = replace(self._for(agent, task), briefing=note)
        await self.emit("agent.handoff", agent=agent, by=task.agent.name)
        if task.aloud:
            await self.look_up(task, note_handoff, to=agent)
        return await self._assign(task, theirs, None)

    def _for(self, agent: str, task: Task) -> Task:
        """Whatever needs approval goes on needing it, whoever is asked to do it."""
        if not (other := self.agents.get(agent)):
            problem = f"There is no agent {agent[:200]!r}. {nearest(agent[:200], self.agents)}"
            raise RunError(problem, code="unknown_agent")
        other = other.model_copy(update={"approve": [*other.approve, *task.agent.approve]})
        schema = other.output_schema if task.output_schema is None else task.output_schema
        return replace(task, agent=other, output_schema=schema, briefing="", depth=task.depth + 1)

    async def _assign(
        self, task: Task, theirs: Task, strategy: str | StrategyChoice | None
    ) -> Answer:
        choice = StrategyChoice.model_validate(strategy or theirs.agent.strategy)
        theirs = await self._nesting.before_delegation(self, theirs)
        who = {"agent": theirs.agent.name, "by": task.agent.name}
        await self.emit("agent.started", **who, input=theirs.input[:_SHOWN])
        try:
            answer = await self._nesting.assign(self, theirs, choice)
        except RunError as error:
            await self.emit("agent.failed", **who, code=error.code, message=error.message)
            raise
        await self.emit("agent.finished", **who, output=answer.text[:_SHOWN])
        return answer

    async def emit(self, type: str, /, **fields: Any) -> None:
        """Add an event to the run's stream, once. It gets the effect's `key` too."""
        await _perform(Emit(type, clean_json(to_jsonable_python(fields))))

    async def attempt(self, task: Task, work: Coroutine[Any, Any, T]) -> T | None:
        """None if the work gave nothing usable. Or if it reached a limit: the task is partial."""
        try:
            return await work
        except LimitExceeded as limit:
            task.standing.reach(limit)
        except RunError as error:
            if error.code not in _UNUSABLE:
                raise
        return None

    async def survivors(
        self, task: Task, works: Iterable[Coroutine[Any, Any, T | None]]
    ) -> list[T]:
        """Attempt these side by side, and drop those that give nothing."""
        results = await self.gather(self.attempt(task, work) for work in works)
        return [result for result in results if result is not None]

    async def look_up(self, task: Task, function: Function, /, **arguments: Any) -> Any:
        """Await `function(reach, **arguments)` once, and journal the JSON that it returns."""
        return await _perform(Lookup(task.agent, function, arguments))

    def instructions(self, task: Task) -> str:
        """The task's agent's: its plain text, or its prompt filled in."""
        if not (prompt := task.agent.prompt):
            return task.agent.instructions
        request = {"user": self.user, "tenant": self.tenant, "session": self.session}
        return self.prompt(task, prompt.name, **prompt.values(self.context, **request))

    def prompt(self, task: Task, name: str, /, **variables: Any) -> str:
        """The registry's prompt for this task, in the version that the run is pinned to."""
        return self.prompts.render(name, variables, agent=task.agent.name, strategy=task.strategy)

    async def write_note(self, task: Task, name: str, text: str, *, append: bool = False) -> None:
        """Replace a note on the run's scratchpad, or add a line to it. Empty text removes it."""
        scratchpad.check(name, text)
        await self.look_up(task, lookups.write_note, name=name, text=text, append=append)

    async def read_notes(self, task: Task) -> dict[str, str]:
        """The run's scratchpad, by the notes' names."""
        return dict(await self.look_up(task, lookups.read_notes))

    async def random(self) -> float:
        """A number from 0 up to 1."""
        return float(await Random())

    async def now(self) -> datetime:
        return datetime.fromtimestamp(await Clock(), UTC)

    async def gather(self, works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Run these side by side. If one raises, the rest are abandoned."""
        async with Branches(works) as branches:
            results = dict([await branches.next_ended() for _ in range(branches.running)])
        return [results[index] for index in range(len(results))]

    def as_completed(self, works: Iterable[Coroutine[Any, Any, T]]) -> "Branches[T]":
        """`async with` it, then `async for` over it. Leaving the block abandons the rest."""
        return Branches(works)


class Branches(Generic[T]):
    def __init__(self, works: Iterable[Coroutine[Any, Any, T]]) -> None:
        self._fork = Fork(list(works))
        self.running = len(self._fork.works)

    async def __aenter__(self) -> Self:
        await self._fork
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self.running and kind is not GeneratorExit:
            self.running = 0
            await Abandon(self._fork.prefix)

    def __aiter__(self) -> Self:
        if not self._fork.prefix:
            raise TypeError("use `async with run.as_completed(…) as results`, then iterate")
        return self

    async def __anext__(self) -> T:
        if not self.running:
            raise StopAsyncIteration
        return (await self.next_ended())[1]

    async def next_ended(self) -> tuple[int, T]:
        index, (value, error) = await self._fork
        self.running -= 1
        if error:
            raise error
        return index, value


async def _perform(effect: Effect) -> Any:
    _ = effect.fingerprint  # Now, so that a bad argument raises in the strategy that passed it.
    return await effect
