"""Runs a strategy as a function of its journal, and of nothing else.

The strategy's coroutines are driven by hand, not by asyncio. After each outcome every branch goes
on, in a fixed order, until it waits again. So a replay takes the same path as the first run, and
suspending a branch is just not resuming it: there is no exception for a strategy to catch.

An effect's key is its path in the call tree: `2.1.0` is the first effect of the second branch of
the root's third fork or effect.
"""

from collections import deque
from collections.abc import Coroutine, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stepwell.engine.effects import Abandon, Effect, Entry, decode_error
from stepwell.errors import RunError
from stepwell.project.config import Agent

Work = Coroutine[Any, Any, Any]
# The most branches at once. Fan-outs multiply when they nest, and a request may nest them.
MAX_BRANCHES = 5000
MAX_RESUMES = 200_000  # The most times that branches resume between one outcome and the next.


class Result(NamedTuple):
    value: Any = None
    error: Exception | None = None


@dataclass
class Branch:
    """One coroutine of a strategy. The keys of its effects begin with `prefix`."""

    prefix: str
    work: Work
    fork: "Fork | None" = None
    index: int = 0
    keys_used: int = 0
    agents: tuple[Agent, ...] = ()  # The agents that the branch works for, outermost first.

    def next_key(self) -> str:
        self.keys_used += 1
        return f"{self.prefix}{self.keys_used - 1}"


@dataclass
class Fork:
    """Parallel branches. The first await starts them, and each later await gives one result."""

    works: list[Work]
    prefix: str = ""
    ended: deque[tuple[int, Result]] = field(default_factory=deque)
    waiter: Branch | None = None

    def __await__(self) -> Generator["Fork", Any, Any]:
        return (yield self)


@dataclass
class WorkingFor:
    """Within this block, a branch's effects and forks count against the agent's limits.

    It takes no key and does not give way to other branches, so it leaves no trace in the journal.
    """

    agent: Agent
    has_ended: bool = False

    def __await__(self) -> Generator["WorkingFor", Any, None]:
        yield self

    async def __aenter__(self) -> None:
        await self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.has_ended = True
        if kind is not GeneratorExit:
            await self


class StrategyChanged(RunError):
    code = "strategy_changed"

    def __init__(self, key: str) -> None:
        super().__init__(
            f"The strategy no longer does what this run's journal recorded, at effect {key}. "
            "Either its code changed, or it depends on something other than its `run`."
        )


class Replay:
    """Drives a strategy. `waiting` holds its open effects by key, and `result` how it ended."""

    def __init__(self, work: Work) -> None:
        self.waiting: dict[str, Effect] = {}
        self.result: Result | None = None
        self._branches: dict[str, Branch] = {}
        self._abandoned: tuple[str, ...] = ()
        self._ready: deque[tuple[Branch, Result]] = deque()
        self._start(Branch("", work))
        self._settle()

    def __del__(self) -> None:
        """Close the branches here, as the collector would use any order and print their errors."""
        self._close("")

    def feed(self, entry: Entry) -> None:
        """Hand the strategy one outcome, and let it go as far as it can."""
        if effect := self.expecting(entry.key, entry.fingerprint):
            del self.waiting[entry.key]
            error = decode_error(entry.outcome)
            result = Result(error=error) if error else Result(effect.decode(entry.outcome))
            self._ready.append((self._branch_of(entry.key), result))
            self._settle()

    def expecting(self, key: str, fingerprint: str) -> Effect | None:
        """Return the effect that waits under this key, or None if the strategy has abandoned it.

        Raises StrategyChanged if the strategy has asked for something else.
        """
        effect = self.waiting.get(key)
        if effect and effect.fingerprint == fingerprint:
            return effect
        if key.startswith(self._abandoned):
            return None
        raise StrategyChanged(key)

    def agents_of(self, key: str) -> tuple[Agent, ...]:
        """Return the agents whose limits the effect under this key counts against."""
        if key not in self.waiting:
            return ()
        # A strategy may also put another agent in its task, without delegating to that agent.
        named = getattr(self.waiting[key], "agent", None)
        agents = self._branch_of(key).agents
        return (*agents, named) if named else agents

    def end(self, error: RunError) -> None:
        """End the strategy with an error that it can't catch."""
        self._abandon("")
        self._ready.clear()
        self.result = Result(error=error)

    def _branch_of(self, key: str) -> Branch:
        return self._branches[key.rstrip("0123456789")]

    def _start(self, branch: Branch) -> None:
        self._branches[branch.prefix] = branch
        self._ready.append((branch, Result()))

    def _settle(self) -> None:
        """Resume the branches that are ready, in order, until all of them wait or have ended."""
        for _ in range(MAX_RESUMES):
            if not self._ready:
                return
            branch, (value, error) = self._ready.popleft()
            if branch.prefix not in self._branches:
                continue
            try:
                request = branch.work.throw(error) if error else branch.work.send(value)
            except StopIteration as stop:
                self._end(branch, Result(stop.value))
            except Exception as failure:
                self._end(branch, Result(error=failure))
            else:
                self._take(branch, request)
        self.end(_endless())

    def _take(self, branch: Branch, request: object) -> None:
        """Handle what a branch has awaited."""
        match request:
            case Effect():
                if isinstance(request, Abandon):
                    self._abandon(request.prefix)
                self.waiting[branch.next_key()] = request
            case WorkingFor(agent, has_ended):
                branch.agents = branch.agents[:-1] if has_ended else (*branch.agents, agent)
                self._ready.appendleft((branch, Result()))
            case Fork(prefix="") if len(self._branches) + len(request.works) > MAX_BRANCHES:
                for work in request.works:
                    work.close()
                self._ready.append((branch, Result(error=_too_wide())))
            case Fork(prefix=""):
                request.prefix = f"{branch.next_key()}."
                for index, work in enumerate(request.works):
                    prefix = f"{request.prefix}{index}."
                    self._start(Branch(prefix, work, request, index, agents=branch.agents))
                self._ready.append((branch, Result()))
            case Fork():
                request.waiter = branch
                self._join(request)
            case _:
                self._ready.append((branch, Result(error=_not_durable())))

    def _end(self, branch: Branch, result: Result) -> None:
        del self._branches[branch.prefix]
        if branch.fork:
            branch.fork.ended.append((branch.index, result))
            self._join(branch.fork)
        else:
            self.result = result

    def _join(self, fork: Fork) -> None:
        if fork.waiter and fork.ended:
            self._ready.append((fork.waiter, Result(fork.ended.popleft())))
            fork.waiter = None

    def _abandon(self, prefix: str) -> None:
        self._abandoned += (prefix,)
        for key in [key for key in self.waiting if key.startswith(prefix)]:
            del self.waiting[key]
        self._close(prefix)

    def _close(self, prefix: str) -> None:
        for key in [key for key in self._branches if key.startswith(prefix)]:
            with suppress(Exception):  # A `finally` in the branch may await or raise.
                self._branches.pop(key).work.close()


def _not_durable() -> RunError:
    return RunError(
        "A strategy may await only its `run`, since nothing else can be replayed. Use run.gather "
        "in place of asyncio's, and put other work in a tool.",
        code="strategy_error",
    )


def _endless() -> RunError:
    problem = f"The strategy awaited {MAX_RESUMES:,} times with no effect. See whether it loops."
    return RunError(problem, code="strategy_error")


def _too_wide() -> RunError:
    problem = f"A run can have {MAX_BRANCHES:,} branches at once. Fan out less."
    return RunError(problem, code="too_many_items")
