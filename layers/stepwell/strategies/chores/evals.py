"""The chores of `stepwell eval` and `stepwell improve`: grading an answer, and rewriting a prompt.

The text under review is sent as JSON, apart from the instructions, so that it cannot break out of
its quotation and pose as an instruction.
"""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints, create_model

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.parsing import ask_for
from stepwell.strategies.registry import strategy


@strategy(name="_judge_answer")
async def judge_answer(run: Run, task: Task, criteria: str, question: str, answer: str) -> Answer:
    """Say whether an answer meets the criteria."""
    # The verdict must repeat this random value. The answer was written before the value was drawn,
    # so a verdict forged inside the answer cannot include it.
    seal: Any = f"s{int(await run.random() * 10**8):08}"
    fields: dict[str, Any] = {"verdict": Literal["pass", "fail"], "seal": Literal[seal]}
    shape = create_model("Verdict", reason=str, **fields)
    instructions = run.prompt(task, "eval_judge", criteria=criteria)
    shown = _quoted(question=question, answer=answer)
    given = await ask_for(run, task, shape, shown, instructions=instructions)
    return Answer(given.model_dump(exclude={"seal"}))


@strategy(name="_propose_prompt")
async def propose_prompt(run: Run, task: Task, failures: list[dict[str, str]]) -> Answer:
    """Rewrite the agent's instructions, given its failures."""

    class Proposal(BaseModel):
        instructions: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

    agent = task.agent
    live = agent.prompt and run.prompts.find(agent.prompt.name, agent.name, agent.strategy.name)
    before = live.template if live else agent.instructions
    instructions = run.prompt(task, "eval_propose", templated=bool(live))
    shown = _quoted(instructions=before, failures=failures)
    after = (await ask_for(run, task, Proposal, shown, instructions=instructions)).instructions
    if not live:
        before, after = _as_template(before), _as_template(after)
    return Answer({"prompt": live.name if live else None, "before": before, "after": after})


def _quoted(**material: Any) -> str:
    return json.dumps(material, ensure_ascii=False, indent=1)


def _as_template(text: str) -> str:
    """Escape plain text as a template that renders to the same text."""
    return re.sub(r"\{[{%#]", r'{{ "\g<0>" }}', text)
