"""Asks a model for a reply that matches a pydantic model, and has it repair one that does not."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stepwell.engine.context import Run
from stepwell.engine.task import Task
from stepwell.errors import RunError
from stepwell.models.messages import Message, UserMessage
from stepwell.text import parse_json

Shape = TypeVar("Shape", bound=BaseModel)


async def ask_for(
    run: Run,
    task: Task,
    shape: type[Shape],
    prompt: str,
    *,
    repairs: int = 1,
    known: Any = None,
    **parameters: Any,
) -> Shape:
    """Ask the agent's model a question, and parse its reply as an instance of `shape`.

    Args:
        run: The run that the strategy was given.
        task: The task whose agent is asked.
        shape: The pydantic model that the reply must match. The model is sent its JSON Schema.
        prompt: The question.
        repairs: How many times the model is told what was wrong with its reply and asked again.
        known: A value that the shape's validators receive as `info.context`.
        **parameters: Options for `run.ask`, such as `temperature`.

    Raises:
        RunError: With the code `invalid_output`, if no reply matched. `run.attempt` returns None
            for this error, and `run.survivors` leaves the attempt out.

    Example:
        class Outline(BaseModel):
            headings: list[str]

        outline = await ask_for(run, task, Outline, f"Outline an answer to: {task.input}")
    """
    part = task.part(prompt, shape.model_json_schema())
    messages: list[Message] = [UserMessage(prompt)]
    while True:
        reply = await run.ask(part, messages, **parameters)
        try:
            return shape.model_validate(parse_json(reply.text), context=known)
        except ValueError as error:
            problem = _said_plainly(error)
        if not repairs:
            raise unusable(problem)
        repairs -= 1
        messages += [reply, UserMessage(run.prompt(task, "repair", problem=problem))]


def unusable(problem: str) -> RunError:
    """Make the error that a strategy raises when the model gave no usable answer."""
    return RunError(f"The model gave no usable answer: {problem}", code="invalid_output")


def _said_plainly(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problems = [
        (".".join(map(str, it["loc"])), it["msg"].removeprefix("Value error, "))
        for it in error.errors()[:5]
    ]
    return "; ".join(": ".join(filter(None, problem)) for problem in problems)
