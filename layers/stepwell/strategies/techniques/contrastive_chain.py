"""Contrastive chain-of-thought (Chia et al., 2023): examples of right and of wrong reasoning."""

import re
from typing import Self

from pydantic import ConfigDict, model_validator

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.conclusion import conclude
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.chain_of_thought import reason
from stepwell.strategies.techniques.shapes import Shape, Temperature, Words

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Example(Shape):
    model_config = ConfigDict(extra="forbid")

    question: Words
    right: Words
    wrong: str = ""

    @model_validator(mode="after")
    def _has_a_contrast(self) -> Self:
        self.wrong = self.wrong or _incoherent(self.right)
        if self.wrong == self.right:
            raise ValueError("an example needs `wrong`, or two different numbers in `right`")
        return self


@strategy
async def contrastive_chain(
    run: Run,
    task: Task,
    examples: tuple[Example, ...] = (),
    temperature: Temperature | None = None,
) -> Answer:
    """Reason step by step, after examples of both right and wrong reasoning."""
    shown = [example.model_dump() for example in examples]
    prompt = run.prompt(task, "contrastive_chain_examples", task=task.input, examples=shown)
    return await conclude(run, task, (await reason(run, task, prompt, temperature)).answer)


def _incoherent(reasoning: str) -> str:
    """Make a wrong example as the paper does, by keeping the words and moving the numbers."""
    numbers = _NUMBER.findall(reasoning)
    moved = iter(numbers[1:] + numbers[:1])
    return _NUMBER.sub(lambda _: next(moved), reasoning)
