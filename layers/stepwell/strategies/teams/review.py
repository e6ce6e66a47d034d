"""Self-Refine (Madaan et al., 2023), where the critic may be another agent."""

from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.project.config import StrategyChoice
from stepwell.project.naming import AgentName, InnerStrategy
from stepwell.strategies.conclusion import answer_from
from stepwell.strategies.parsing import ask_for
from stepwell.strategies.registry import strategy
from stepwell.strategies.teams.members import turn

_REACT = StrategyChoice(name="react")


class Verdict(BaseModel):
    feedback: str  # This comes first, so that the model reasons before it decides.
    approved: bool


@strategy
async def review(
    run: Run,
    task: Task,
    critic: AgentName | None = None,
    rounds: Annotated[int, Field(ge=1, le=20)] = 2,
    inner: InnerStrategy = _REACT,
) -> Answer:
    """Draft an answer, and revise it until a critic approves."""
    draft = task.keep(await run.solve(task.part(task.input, task.output_schema), inner))
    for left in reversed(range(rounds)):
        verdict = await run.attempt(task, _criticise(run, task, draft, critic))
        if not verdict or verdict.approved:
            break
        prompt = run.prompt(
            task, "review_revise", task=task.input, draft=draft.text, feedback=verdict.feedback
        )
        revision = answer_from(run, replace(task, aloud=task.aloud and not left), prompt)
        draft = task.keep(await run.attempt(task, revision) or draft)
    return draft


async def _criticise(run: Run, task: Task, draft: Answer, critic: str | None) -> Verdict:
    prompt = run.prompt(task, "review_critique", task=task.input, draft=draft.text)
    if critic:
        answer = await turn(run, task.part(prompt, Verdict.model_json_schema()), critic)
        verdict = Verdict.model_validate(answer.output)
    else:
        verdict = await ask_for(run, task, Verdict, prompt)
    await run.emit("review.verdict", **verdict.model_dump(), draft=draft.text)
    return verdict
