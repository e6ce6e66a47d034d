"""Chain-of-thought prompting (Wei et al., 2022), with stated confidence (Xiong et al., 2023)."""

from pydantic import Field, PositiveInt, field_validator

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.conclusion import conclude
from stepwell.strategies.parsing import ask_for
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.shapes import Shape, Share, Temperature, Words


class Step(Shape):
    thought: Words
    confidence: Share

    @field_validator("confidence", mode="before")
    @classmethod
    def _from_percentage(cls, value: object) -> object:
        return value / 100 if isinstance(value, int | float) and 10 < value <= 100 else value


class Chain(Shape):
    steps: list[Step] = Field(min_length=1)
    answer: Words

    @property
    def weakest(self) -> Step:
        return min(self.steps, key=lambda step: step.confidence)

    @property
    def working(self) -> str:
        return "\n".join([*(step.thought for step in self.steps), f"Answer: {self.answer}"])


@strategy
async def chain_of_thought(
    run: Run,
    task: Task,
    steps: PositiveInt = 8,
    min_confidence: Share = 0,
    temperature: Temperature | None = None,
) -> Answer:
    """Reason step by step, with a confidence for each step."""
    chain = await reason(run, task, task.input, temperature, steps)
    answer = task.keep(await conclude(run, task, chain.answer))
    if chain.weakest.confidence >= min_confidence:
        return answer
    doubt = {"working": chain.working, "step": chain.weakest.thought}
    prompt = run.prompt(task, "chain_of_thought_check", task=task.input, **doubt)
    checked = await run.attempt(task, reason(run, task, prompt, temperature, steps))
    return await conclude(run, task, checked.answer) if checked else answer


async def reason(
    run: Run, task: Task, problem: str, temperature: float | None = None, steps: int = 8
) -> Chain:
    prompt = run.prompt(task, "chain_of_thought_reason", task=problem, steps=steps)
    if temperature is None:
        chain = await ask_for(run, task, Chain, prompt)
    else:
        chain = await ask_for(run, task, Chain, prompt, temperature=temperature)
    for step in chain.steps:
        await run.emit("thought", text=step.thought, confidence=step.confidence)
    return chain
