"""Drives a strategy on the real `Replay`, `Run` and prompts, with its effects answered in memory.

Effects end in the order that they began, or shuffled. Every drive is then replayed from its
journal, which fails a strategy that depends on anything else.
"""

import json
import random
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from stepwell.engine.context import Run
from stepwell.engine.effects import Entry, encode_error
from stepwell.engine.nesting import StrategyStarter
from stepwell.engine.replay import Replay
from stepwell.engine.task import Task
from stepwell.errors import LimitExceeded, ModelError, RunError
from stepwell.memory.sessions import as_text
from stepwell.models.messages import Reply, ToolCall, UserMessage
from stepwell.project.config import Agent, StrategyChoice
from stepwell.project.prompts.registry import Prompts
from stepwell.strategies.registry import Registry
from stepwell.testing.model import Fail, ModelRequest, Say
from tests.strategies import case

PROJECT = Path(__file__).parent / "project"
SLOW = ("model", "tool", "lookup")
STOPS = {"length": "length", "content_filter": "filtered"}


@cache
def registry():
    return Registry(PROJECT)


@dataclass
class Drive:
    output: object = None
    partial: bool = False
    error: RunError | None = None
    requests: list = field(default_factory=list)  # Each a `ModelRequest`.
    asks: list = field(default_factory=list)  # The same calls, each an `Ask`.
    calls: list = field(default_factory=list)  # Each a tool's name and its arguments.
    events: list = field(default_factory=list)  # Each a dict, with its `type`.
    widest: int = 0  # The most model calls that were under way at once.

    def emitted(self, type):
        return [event for event in self.events if event["type"] == type]


def drive(strategy, input, respond, parameters=(), *, agent=(), agents=(), task=(), **world):
    """`agent` adds to `lead`'s YAML, `agents` to the cast, and `task` to the `Task`'s fields.

    `world` takes `tools` and `lookups` (functions by name), `steps`, `seed`, `shuffle` and
    `context`. A `RunError` is returned as `.error`, and any other is raised.
    """
    cast = case.agents(agent) | dict(agents)
    cast = {name: Agent.model_validate({"name": name, **it}) for name, it in cast.items()}
    choice = StrategyChoice.model_validate({"name": strategy, **dict(parameters)})
    registry().latest[strategy].check(choice.parameters)
    context = world.pop("context", {})

    def begin():
        pinned = {name: {"version": it.version} for name, it in registry().latest.items()}
        nest = StrategyStarter(registry().begin, pinned, cast["lead"].limits.depth)
        run = Run("run", "tenant", "user", "session", context, cast, Prompts(), nest)
        fields = {"with_history": True, "aloud": True, **dict(task)}
        return Replay(nest.assign(run, Task(input, cast["lead"], **fields), choice))

    return World(respond, **{"steps": cast["lead"].limits.steps, **world}).play(begin)


def drive_case(name, it, respond=None, **options):
    given = {"agent": it.agent, "tools": it.tools, "lookups": it.lookups}
    return drive(name, it.input, respond or it.respond, it.parameters, **given | options)


class World:
    def __init__(self, respond, steps, tools=(), lookups=(), seed=0, shuffle=False):
        self.respond, self.steps, self.shuffle = respond, steps, shuffle
        self.tools, self.lookups = {"add": lambda a, b: a + b, **dict(tools)}, dict(lookups)
        self.random, self.seen = random.Random(seed), Drive()

    def play(self, begin):
        live, again, seen = begin(), begin(), self.seen
        while not live.result:
            key = self.next_to_end(live.waiting)
            effect = live.waiting[key]
            entry = Entry(key, effect.kind, effect.fingerprint, self.outcome(key, effect))
            live.feed(entry)
            again.feed(entry)
        answer, seen.error = live.result
        if seen.error and not isinstance(seen.error, RunError):
            raise seen.error
        assert again.result.value == answer
        if answer:
            seen.output, seen.partial = answer.output, answer.partial
        return seen

    def next_to_end(self, waiting):
        """As in a wave, what takes no time comes first."""
        if instant := next((key for key, it in waiting.items() if it.kind not in SLOW), None):
            return instant
        self.seen.widest = max(self.seen.widest, sum(it.kind == "model" for it in waiting.values()))
        return self.random.choice(list(waiting)) if self.shuffle else next(iter(waiting))

    def outcome(self, key, effect):
        try:
            return json.loads(json.dumps(getattr(self, f"on_{effect.kind}")(key, effect)))
        except RunError as error:
            return encode_error(error)

    def on_model(self, key, ask):
        if len(self.seen.requests) >= self.steps:
            raise LimitExceeded("The run used up its model calls.", code="step_limit")
        self.seen.asks.append(ask)
        self.seen.requests.append(request := as_request(ask))
        return {"reply": asdict(as_reply(key, self.respond(request)))}

    def on_tool(self, key, effect):
        call = effect.call
        try:
            if not any(fnmatchcase(call.tool, pattern) for pattern in effect.agent.tools):
                raise LookupError(f"There is no tool {call.tool!r}.")
            self.seen.calls.append((call.tool, arguments := json.loads(call.arguments)))
            return {"call_id": call.id, "content": as_text(self.tools[call.tool](**arguments))}
        except Exception as error:
            return {"call_id": call.id, "content": str(error), "is_error": True}

    def on_lookup(self, key, lookup):
        return {"value": self.lookups[lookup.function.__name__](**lookup.arguments)}

    def on_event(self, key, event):
        self.seen.events.append({**event.fields, "type": event.type})
        return {"value": None}

    def on_random(self, key, effect):
        return {"value": self.random.random()}

    def on_clock(self, key, effect):
        return {"value": 0.0}

    def on_abandon(self, key, effect):
        return {"value": None}


def as_request(ask):
    system = [ask.instructions]
    if ask.output_schema is not None:
        system.append(Prompts().render("output_schema", {"schema": ask.output_schema}))
    messages = [{"role": "system", "content": "\n\n".join(system)}, *map(on_wire, ask.messages)]
    tools = [{"function": {"name": name}} for name in ask.tools]
    return ModelRequest({"model": "any", "messages": messages, "tools": tools, **ask.parameters})


def on_wire(message):
    if isinstance(message, UserMessage | Reply):
        role = "assistant" if isinstance(message, Reply) else "user"
        return {"role": role, "content": message.text}
    return {"role": "tool", "content": message.content}


def as_reply(key, turn):
    if isinstance(turn, Fail):
        raise ModelError(turn.message)
    say = Say(turn) if isinstance(turn, str) else turn
    calls = [
        ToolCall(f"{key}-{index}", call.tool, as_text(call.arguments))
        for index, call in enumerate(say.calls)
    ]
    return Reply(say.text, tuple(calls), STOPS.get(say.finish, "done"))
