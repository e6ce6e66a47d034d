"""What a strategy is given, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import to_jsonable_python

from stepwell.errors import LimitExceeded
from stepwell.memory.sessions import as_text
from stepwell.memory.turns import Note
from stepwell.project.config import Agent
from stepwell.project.schemas import schema_problems
from stepwell.text import parse_json
from stepwell.tools.spec import ToolSpec


@dataclass(frozen=True)
class Answer:
    output: Any  # Text, or the JSON value that the task's schema describes.
    partial: bool = False  # It was the best so far when a limit was reached.

    @property
    def text(self) -> str:
        return as_text(self.output)


@dataclass
class PartialResult:
    """How the work on a task stands. A replay rebuilds it, so it is never stored."""

    best: Answer | None = None
    limit: LimitExceeded | None = None  # Set once some of the work has been lost to it.
    whole: "PartialResult | None" = None  # Of the task that this one is a part of.

    def reach(self, limit: LimitExceeded) -> None:
        """What is built on a part that was cut short is partial too."""
        self.limit = limit
        if self.whole:
            self.whole.reach(limit)


@dataclass(frozen=True)
class Task:
    input: str
    agent: Agent
    output_schema: dict[str, Any] | None = None
    with_history: bool = False  # The model sees the session's earlier turns.
    aloud: bool = False  # The answer is for the user, rather than for another strategy.
    strategy: str = ""  # The one that it was given to, whose own prompts come first.
    briefing: str = ""  # What was recalled and retrieved for it. Shown ahead of the input.
    attachments: tuple[str, ...] = ()  # Ids of the files that came with the input.
    depth: int = 0  # How many strategies and agents it has been handed down through.
    standing: PartialResult = field(default_factory=PartialResult, compare=False, repr=False)
    client_tools: tuple[ToolSpec, ...] = ()  # Those that the run's caller makes the calls to.
    notes: tuple[Note, ...] = ()  # The parts of the briefing that quote facts or passages.

    @property
    def reachable_client_tools(self) -> dict[str, ToolSpec]:
        """An agent that is only consulted does not deal with the user, nor with their client."""
        return {it.name: it for it in self.client_tools if self.with_history}

    def part(self, input: str, output_schema: dict[str, Any] | None = None) -> "Task":
        """A step towards this task, for the same agent. Its answer is not shown to the user."""
        standing = PartialResult(whole=self.standing)
        return replace(
            self, input=input, output_schema=output_schema, aloud=False, standing=standing
        )

    def keep(self, answer: Answer) -> Answer:
        """Note the best answer so far. It is the result if the run then reaches a limit."""
        self.standing.best = answer
        return answer

    def answer(self, text: str) -> Answer:
        """Raises ValueError, in words that a model can act on, if it does not fit the schema."""
        return self.check(Answer(text if self.output_schema is None else parse_json(text)))

    def check(self, answer: Answer) -> Answer:
        schema = self.output_schema
        if schema is not None and (problems := schema_problems(schema, answer.output)):
            raise ValueError("; ".join(problems))
        return answer


def as_answer(task: Task, returned: Any) -> Answer:
    """Of whatever a strategy returned. Raises ValueError if it does not fit the task."""
    if isinstance(returned, str):
        return task.answer(returned)
    answer = returned if isinstance(returned, Answer) else Answer(returned)
    return task.check(replace(answer, output=to_jsonable_python(answer.output)))
