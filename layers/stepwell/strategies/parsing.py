"""Replies in a given shape. One that can't be parsed is repaired or dropped, never trusted."""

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
    """Raises `invalid_output`, which `run.attempt` and `run.survivors` take as nothing.

    The shape's validators get `known` as their context.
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
    return RunError(f"The model gave no usable answer: {problem}", code="invalid_output")


def _said_plainly(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problems = [
        (".".join(map(str, it["loc"])), it["msg"].removeprefix("Value error, "))
        for it in error.errors()[:5]
    ]
    return "; ".join(": ".join(filter(None, problem)) for problem in problems)
