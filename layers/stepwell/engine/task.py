"""`Task`, which a strategy is given, and `Answer`, which it returns."""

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
    """The result of a strategy. `task.answer(text)` makes one from a model's reply.

        return Answer({"total": 42})

    Attributes:
        output: Text, or the JSON value that the task's schema describes.
        partial: Whether a limit cut the work short, so that this is only the best answer so far.
    """

    output: Any
    partial: bool = False

    @property
    def text(self) -> str:
        """The output as text. Any other value than a string is written as JSON."""
        return as_text(self.output)


@dataclass
class PartialResult:
    """The best answer to a task so far. A replay rebuilds it, so it is never stored."""

    best: Answer | None = None
    limit: LimitExceeded | None = None  # The limit that cut some of the work short, if any.
    whole: "PartialResult | None" = None  # Belongs to the task that this task is a part of.

    def reach(self, limit: LimitExceeded) -> None:
        """Note that a limit cut this task short, and with it every task that it is a part of."""
        self.limit = limit
        if self.whole:
            self.whole.reach(limit)


@dataclass(frozen=True)
class Task:
    """The work that a strategy is asked to do, and the agent that is to do it.

    A task is immutable. `part` makes a subtask, and `dataclasses.replace` makes any other variant.

        outline = await run.solve(task.part(f"Outline: {task.input}"), "react")
        task.keep(outline)
        reply = await run.ask(task, f"Write it out: {outline.text}", aloud=task.aloud)
        return task.answer(reply.text)

    Attributes:
        input: The user's message, or the text that another strategy passed down.
        agent: The settings of the agent that does the task.
        output_schema: The JSON Schema that the answer must fit, or None if the answer is text.
        with_history: Whether the model sees the session's earlier turns.
        aloud: Whether the answer is for the user, rather than for another strategy.
        strategy: The name of the strategy that has the task. Its own prompts take precedence.
        briefing: Text that the model sees ahead of the input, such as recalled facts.
        attachments: The ids of the files that came with the input.
        depth: How many strategies and agents the task has been passed down through.
        standing: The best answer so far, which `keep` sets.
        client_tools: The tools whose calls are made by the client that started the run.
        notes: The parts of the briefing that quote facts or passages.
    """

    input: str
    agent: Agent
    output_schema: dict[str, Any] | None = None
    with_history: bool = False
    aloud: bool = False
    strategy: str = ""
    briefing: str = ""
    attachments: tuple[str, ...] = ()
    depth: int = 0
    standing: PartialResult = field(default_factory=PartialResult, compare=False, repr=False)
    client_tools: tuple[ToolSpec, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def reachable_client_tools(self) -> dict[str, ToolSpec]:
        """The client's tools by name. An agent that does not see the conversation gets none."""
        return {it.name: it for it in self.client_tools if self.with_history}

    def part(self, input: str, output_schema: dict[str, Any] | None = None) -> "Task":
        """Return a subtask for the same agent, whose answer is not shown to the user.

        Args:
            input: What the subtask is to do. It keeps this task's history, briefing and files.
            output_schema: The JSON Schema of the subtask's answer. This task's is not inherited.
        """
        standing = PartialResult(whole=self.standing)
        return replace(
            self, input=input, output_schema=output_schema, aloud=False, standing=standing
        )

    def keep(self, answer: Answer) -> Answer:
        """Note and return the best answer so far. It is the result if a limit is then reached."""
        self.standing.best = answer
        return answer

    def answer(self, text: str) -> Answer:
        """Make an answer from a model's text, which is parsed as JSON if the task has a schema.

        Raises:
            ValueError: The text does not fit the schema. The message can be sent to the model.
        """
        return self.check(Answer(text if self.output_schema is None else parse_json(text)))

    def check(self, answer: Answer) -> Answer:
        """Return the answer if it fits the task's schema, and raise ValueError if it does not."""
        schema = self.output_schema
        if schema is not None and (problems := schema_problems(schema, answer.output)):
            raise ValueError("; ".join(problems))
        return answer


def as_answer(task: Task, returned: Any) -> Answer:
    """Convert what a strategy returned to an answer. Raises ValueError if it does not fit."""
    if isinstance(returned, str):
        return task.answer(returned)
    answer = returned if isinstance(returned, Answer) else Answer(returned)
    return task.check(replace(answer, output=to_jsonable_python(answer.output)))
