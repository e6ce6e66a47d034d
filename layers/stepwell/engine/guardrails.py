"""A run's guardrails: the project's, its own agent's, and those of the agent that is acting.

A value is checked before it is stored or shown, and only what passed is journaled. So a replay
checks nothing again, and a block, which ends the run, is never replayed.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from stepwell.engine.effects import Ask, Screen
from stepwell.engine.replay import Work
from stepwell.engine.task import Answer, Task
from stepwell.errors import RunError
from stepwell.guardrails.checks import Check, Stopped
from stepwell.guardrails.pipeline import Emit, apply, in_force
from stepwell.memory.sessions import as_text, shown_arguments
from stepwell.models.messages import Reply, ToolCall
from stepwell.project.config import Agent
from stepwell.project.sections.agent import GuardrailChoice
from stepwell.runs.platform import Platform
from stepwell.store import audit
from stepwell.store.database import Scope, as_json
from stepwell.store.definitions import Revision
from stepwell.text import clean_json, parse_json


@dataclass
class Guard:
    platform: Platform
    revision: Revision
    run: str
    row: Mapping[str, Any]  # The run's `agent`, `user_id`, `context` and `chore`.
    # An answer is met as a reply and again as the output, and a call as it is asked for and made.
    _passed: set[int] = field(default_factory=set)

    def at(self, stage: str, acting: Agent) -> list[GuardrailChoice]:
        if self.row["chore"]:  # It reads only what has been checked, and speaks to nobody.
            return []
        return in_force(
            self.revision.config, [self.revision.agents[self.row["agent"]], acting], stage
        )

    async def check(
        self, stage: str, acting: Agent, value: Any, emit: Emit, tool: str | None = None
    ) -> Any:
        if not (choices := self.at(stage, acting)):
            return value
        place = stage, acting.name, tool
        if hash((place, repr(value))) not in self._passed:
            check = check_for(self.revision, self.run, self.row, value, stage)
            value = await apply(
                self.platform, choices, replace(check, agent=acting.name, tool=tool), emit
            )
            self._passed.add(hash((place, repr(value))))
        return value

    async def reply(self, ask: Ask, reply: Reply, emit: Emit) -> Reply:
        """Every reply, since strategies show in their events even those that are not aloud."""
        text = reply.text
        if text and self.at("output", ask.agent):
            said = text if ask.output_schema is None else _parsed(text)
            if (passed := await self.check("output", ask.agent, said, emit)) != said:
                text = as_text(passed) if said is text else json.dumps(passed, ensure_ascii=False)
        calls = [await self.call(ask.agent, call, emit) for call in reply.calls]
        if self.at("output", ask.agent) or self.at("tool_call", ask.agent):
            reply = reply.without_unsigned_reasoning()  # It may hold what a guardrail took out.
        return replace(reply, text=text, calls=tuple(calls))

    async def call(self, acting: Agent, call: ToolCall, emit: Emit) -> ToolCall:
        if not self.at("tool_call", acting):
            return call
        asked = clean_json(shown_arguments(call))
        passed = await self.check("tool_call", acting, asked, emit, call.tool)
        return call if passed == asked else replace(call, arguments=as_text(passed))


def check_for(revision: Revision, id: str, run: Mapping[str, Any], value: Any, stage: str) -> Check:
    user = run["user_id"] or None
    return Check(value, stage, None, run["agent"], revision.tenant, user, id, run["context"])


async def with_checked_answer(task: Task, begin: Callable[[], Work]) -> Answer:
    """A strategy may answer with what no model said, such as a tool's result."""
    answer: Answer = await begin()  # Made here, so that the collector closes it after this one.
    output = await Screen(task.agent, "output", answer.output)
    try:
        return task.check(replace(answer, output=output))
    except ValueError as problem:
        message = f"A guardrail's rewrite of the answer does not fit its schema: {problem}"
        raise RunError(message, code="invalid_output") from None


async def record_stop(tx: Scope, run: str, stop: Stopped) -> None:
    """With the run locked, just before it is finished."""
    event = stop.code.replace("_", ".")
    await tx.rows("SELECT emit(%s, %s, %s)", run, event, as_json(stop.place))
    user = await tx.value("SELECT nullif(user_id, '') FROM runs WHERE id = %s", run)
    await audit.refuse(tx, None, "guardrail", run, user=user, outcome=stop.code, **stop.place)


def _parsed(text: str) -> Any:
    """Its strings are checked one by one, so that a rewrite leaves it JSON."""
    try:
        return parse_json(text)
    except ValueError:
        return text
