"""Runs in flight hold fingerprints, so no value here may change. The release computed them."""

import ast
import importlib
import inspect
from functools import cache
from operator import attrgetter
from pathlib import Path

import pytest

import stepwell
from stepwell.engine.context import Run
from stepwell.engine.effects import Abandon, Effect, Screen, Served
from stepwell.engine.replay import Replay
from stepwell.engine.task import Task
from stepwell.models.messages import Reply, ToolCall, ToolMessage, UserMessage
from stepwell.project.config import Agent
from stepwell.project.prompts.registry import Prompts
from stepwell.tools.spec import ToolSpec

RUN = Run("run", "tenant", None, "session", {}, {}, Prompts(), None)
AGENT = Agent(name="a", instructions="Be brief.")
TASK, CALL = Task("hi", AGENT), ToolCall("c1", "add", "{}")
MESSAGES = [UserMessage("é"), Reply("t", (CALL,)), ToolMessage("c1", "3")]
FULL_TASK = Task("hi", AGENT, output_schema={"type": "object"}, briefing="b", attachments=("f1",))
SERVED = ToolSpec(name="ask_b", description="Ask b.", parameters={}, adapter="builtin")


def first_effect(work):
    [effect] = Replay(work).waiting.values()
    return effect


EFFECTS = {
    "model": first_effect(RUN.ask(TASK, MESSAGES, tools=["add"], temperature=0)),
    "model, with every option": first_effect(
        RUN.ask(FULL_TASK, "hi", served=[SERVED], instructions="Other.", top_p=1, seed=2)
    ),
    "tool": first_effect(RUN.call(TASK, CALL)),
    "event": first_effect(RUN.emit("agent.started", agent="b")),
    "event of a served call": Served("tool.called", {"id": "c1"}, ToolMessage("c1", "3")),
    "guardrail": Screen(AGENT, "output", {"é": [1]}),
    "random": first_effect(RUN.random()),
    "clock": first_effect(RUN.now()),
    "abandon": Abandon("2.0."),
}
EFFECT_FINGERPRINTS = {
    "model": "e0a00dfa31a085e0",
    "model, with every option": "b633b5ca09fdfc48",
    "tool": "aced81f6d6a10dca",
    "event": "ec4bfbefc59debc8",
    "event of a served call": "e75ad35ea4244869",
    "guardrail": "bd9d30b71a188be4",
    "random": "2745f0585362c95c",
    "clock": "15a716160ad93d7d",
    "abandon": "551fc3ea78c3972e",
}
# Each look-up's function, with its keywords. Each keyword is given its own name as its value.
LOOKUPS = {
    "advance_code": ("wave", "b8abb0f2f830aee7"),
    "choose_strategy": ("candidates query seed thrift whole", "55e563a6e24a1ea6"),
    "find_answer": ("briefing strategy", "f8468f2fe8e76de1"),
    "neighbours_of_facts": ("texts", "98ef1840e603ae65"),
    "new_words": ("source", "d67d40c79114ac84"),
    "note_handoff": ("to", "dfa575ddee4a45ee"),
    "read_backlog": ("room session", "19f278830833f6c2"),
    "read_notes": ("", "0c18e335c321ec64"),
    "recall_facts": ("limit query", "472472da1d1e5cfb"),
    "related_old_facts": ("", "b021d71e9523ed8e"),
    "retrieve_knowledge": ("query", "991262119e057c6c"),
    "save_summary": ("after session text through", "ab9dad1edaebb273"),
    "similar_runs": ("limit min_score query", "0e81aaad584a3d32"),
    "store_facts": ("run texts verdicts", "ff244b2db2712054"),
    "store_summary": ("summary texts", "73d9c2385b0327cb"),
    "whole_result": ("key", "6cdf4d3c6c38ef30"),
    "write_note": ("append name text", "366f1621ec97f4f9"),
}


def named_function(module, expression):
    if not expression.startswith("self."):
        return attrgetter(expression)(module)
    method = expression.removeprefix("self.")
    [owner] = [it for it in vars(module).values() if inspect.isclass(it) and method in vars(it)]
    return getattr(object.__new__(owner), method)


@cache
def lookup_functions():
    """Find every function that the library passes to `look_up`, wherever its module is."""
    library, found = Path(stepwell.__file__).parent, {}
    for file in library.rglob("*.py"):
        text = file.read_text()
        for node in ast.walk(ast.parse(text)) if ".look_up(" in text else ():
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "look_up":
                name = ".".join(file.relative_to(library.parent).with_suffix("").parts)
                function = named_function(importlib.import_module(name), ast.unparse(node.args[1]))
                found[function.__name__] = function
    return found


def lookup_fingerprint(function):
    keywords = list(inspect.signature(function).parameters)[1:]
    effect = first_effect(RUN.look_up(TASK, function, **{name: name for name in keywords}))
    return " ".join(sorted(keywords)), effect.fingerprint


def kinds_under(base):
    ours = [cls for cls in base.__subclasses__() if cls.__module__.startswith("stepwell.")]
    return {kind for cls in ours for kind in {cls.kind, *kinds_under(cls)}}


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_has_the_fingerprint_that_runs_in_flight_hold(name):
    assert EFFECTS[name].fingerprint == EFFECT_FINGERPRINTS[name]


@pytest.mark.parametrize("name", LOOKUPS)
def test_a_lookup_keeps_its_name_and_its_keywords(name):
    assert lookup_fingerprint(lookup_functions()[name]) == LOOKUPS[name]


def test_every_kind_of_effect_and_every_lookup_is_pinned():
    assert kinds_under(Effect) == {effect.kind for effect in EFFECTS.values()} | {"lookup"}
    assert lookup_functions().keys() == LOOKUPS.keys()
