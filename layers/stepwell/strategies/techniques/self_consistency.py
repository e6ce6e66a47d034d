"""Self-consistency (Wang et al., 2022), which stops once no sample to come can change the vote."""

from dataclasses import replace

from pydantic import PositiveInt

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.project.config import StrategyChoice
from stepwell.project.naming import InnerStrategy
from stepwell.strategies.answers import is_decided, majority, tally
from stepwell.strategies.parsing import unusable
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.shapes import Count

_SAMPLER = StrategyChoice.model_validate({"name": "chain_of_thought", "temperature": 0.7})


@strategy
async def self_consistency(
    run: Run,
    task: Task,
    samples: Count = 5,
    at_once: PositiveInt = 16,
    inner: InnerStrategy = _SAMPLER,
) -> Answer:
    """Reason several times over and keep the most common answer."""

    async def sample(number: int) -> tuple[int, Answer | None]:
        return number, await run.attempt(task, run.solve(replace(task, aloud=False), inner))

    votes: dict[int, Answer] = {}
    to_come = samples
    while to_come and not task.standing.limit and not is_decided(votes.values(), to_come):
        batch = range(samples - to_come, samples)[:at_once]
        async with run.as_completed(map(sample, batch)) as results:
            async for number, answer in results:
                to_come -= 1
                if answer and not answer.partial:
                    votes[number] = answer
                elif answer:
                    task.keep(answer)
                if is_decided(votes.values(), to_come):
                    break
    if not votes:
        raise unusable("no sample gave one")
    await run.emit("vote", votes=tally(votes.values()).most_common(), samples=samples)
    # Sorted by sample number, so that a tie does not depend on which finished first.
    return majority([votes[number] for number in sorted(votes)])
