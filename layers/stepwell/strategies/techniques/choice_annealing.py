"""Simulated annealing (Kirkpatrick et al., 1983) over solutions that the model revises."""

import math

from pydantic import PositiveInt

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.parsing import unusable
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.chain_of_thought import reason
from stepwell.strategies.techniques.judging import Candidate, fittest, judge
from stepwell.strategies.techniques.shapes import Count, Share, Temperature


@strategy
async def choice_annealing(
    run: Run,
    task: Task,
    rounds: PositiveInt = 5,
    choices: Count = 2,
    temperature: Temperature = 1.0,
    cooling: Share = 0.6,
    patience: PositiveInt = 2,
) -> Answer:
    """Revise a solution, boldly at first and then with more care, until it stops improving."""
    current: Candidate | None = None
    best: Candidate | None = None
    stale = 0
    for number in range(rounds):
        heat = round(temperature * cooling**number, 3)
        tries = (_neighbour(run, task, current, heat) for _ in range(choices))
        stale += 1
        if found := await run.survivors(task, tries):
            choice = fittest(found)
            if not current or await _accepts(run, choice.score - current.score, heat):
                current = choice
            if not best or choice.score > best.score:
                best, stale = choice, 0
                task.keep(best.answer)
        if stale >= patience or task.standing.limit:
            break
    if not best:
        raise unusable("no solution was written and scored")
    return best.answer


async def _neighbour(run: Run, task: Task, current: Candidate | None, heat: float) -> Candidate:
    prompt = task.input
    if current:
        known = {"working": current.working, "critique": current.critique}
        prompt = run.prompt(task, "choice_annealing_revise", task=task.input, **known)
    return await judge(run, task, await reason(run, task, prompt, heat))


async def _accepts(run: Run, gain: int, heat: float) -> bool:
    """Apply the Metropolis rule: sometimes accept a worse solution, less often as `heat` falls."""
    return gain >= 0 or (heat > 0 and await run.random() < math.exp(gain / heat))
