"""Has the model score a solution. A solution that gets no usable score is dropped."""

from dataclasses import dataclass

from pydantic import Field

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.conclusion import conclude
from stepwell.strategies.parsing import ask_for
from stepwell.strategies.techniques.chain_of_thought import Chain
from stepwell.strategies.techniques.shapes import Shape

TOP_SCORE = 10


class Rating(Shape):
    reason: str = ""  # This comes first, so that the model reasons before it scores.
    score: int = Field(ge=0, le=TOP_SCORE)


@dataclass(frozen=True)
class Candidate:
    answer: Answer
    working: str
    score: int
    critique: str


async def judge(run: Run, task: Task, chain: Chain) -> Candidate:
    answer = await conclude(run, task, chain.answer)
    # If the run reaches a limit, an unscored answer is better than none.
    task.keep(task.standing.best or answer)
    prompt = run.prompt(task, "judge_solution", task=task.input, working=chain.working)
    rating = await ask_for(run, task, Rating, prompt)
    return Candidate(answer, chain.working, rating.score, rating.reason)


def fittest(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.score)
