"""A genetic algorithm (Goldberg and Deb, 1991) whose operators are prompts (Lee et al., 2025)."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.parsing import unusable
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.chain_of_thought import reason
from stepwell.strategies.techniques.judging import TOP_SCORE, Candidate, fittest, judge
from stepwell.strategies.techniques.shapes import Count, Share, Temperature


@strategy
async def evolutionary_tournament(
    run: Run,
    task: Task,
    population: Annotated[int, Field(ge=2, le=100)] = 4,
    generations: NonNegativeInt = 2,
    tournament: Count = 2,
    mutation: Share = 0.3,
    temperature: Temperature = 0.9,
) -> Answer:
    """Breed solutions: pick the fitter ones, combine them, and vary them."""

    async def founder() -> Candidate:
        return await judge(run, task, await reason(run, task, task.input, temperature))

    async def child(pool: list[Candidate]) -> Candidate:
        first = await _select(run, pool, tournament)
        second = await _select(run, [it for it in pool if it is not first] or pool, tournament)
        parents = [{"working": it.working, "critique": it.critique} for it in (first, second)]
        prompt = run.prompt(task, "evolutionary_tournament_cross", task=task.input, parents=parents)
        chain = await reason(run, task, prompt, temperature)
        if await run.random() < mutation:
            known = {"task": task.input, "working": chain.working}
            prompt = run.prompt(task, "evolutionary_tournament_mutate", **known)
            chain = await reason(run, task, prompt, temperature)
        return await judge(run, task, chain)

    if not (pool := await run.survivors(task, (founder() for _ in range(population)))):
        raise unusable("no solution was written and scored")
    for _ in range(generations):
        elite = fittest(pool)
        if elite.score == TOP_SCORE or task.standing.limit:
            break
        pool = [elite, *await run.survivors(task, (child(pool) for _ in range(population - 1)))]
    return fittest(pool).answer


async def _select(run: Run, pool: list[Candidate], size: int) -> Candidate:
    """Draw `size` candidates at random, and return the one with the highest score."""
    left = list(pool)
    return fittest([left.pop(int(await run.random() * len(left))) for _ in pool[:size]])
