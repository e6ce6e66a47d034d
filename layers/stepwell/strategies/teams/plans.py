"""The plan that `planner` asks a model for.

Validation ensures that a plan can be carried out: its agents exist, and its steps form no cycle.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from stepwell.errors import nearest


@dataclass(frozen=True)
class Bounds:
    """What a plan may use: the team's agents, finished steps, and a number of new steps."""

    agents: Collection[str]
    done: Collection[str]  # The ids of earlier plans' steps that succeeded.
    steps: int


class Step(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    agent: str
    task: str = Field(min_length=1)
    after: list[str] = []


class Plan(BaseModel):
    steps: list[Step]

    @model_validator(mode="after")
    def _can_be_carried_out(self, info: ValidationInfo) -> Self:
        assert isinstance(info.context, Bounds)
        if problem := next(self._problems(info.context), None):
            raise ValueError(problem)
        return self

    def _problems(self, bounds: Bounds) -> Iterator[str]:
        if len(self.steps) > bounds.steps:
            yield f"a plan may have {bounds.steps} steps at most"
        ids = [*bounds.done, *(step.id for step in self.steps)]
        for step in self.steps:
            if ids.count(step.id) > 1:
                yield f"the id {step.id!r} is taken"
            if step.agent not in bounds.agents:
                hint = nearest(step.agent[:200], bounds.agents).rstrip(".")
                yield f"there is no agent {step.agent[:200]!r}. {hint}"
            for id in step.after:
                if id not in ids:
                    yield f"step {step.id!r} comes after {id!r}, which is not in the plan"
        try:
            TopologicalSorter({step.id: step.after for step in self.steps}).prepare()
        except CycleError as cycle:
            yield f"these steps wait for each other: {', '.join(cycle.args[1][:-1])}"
