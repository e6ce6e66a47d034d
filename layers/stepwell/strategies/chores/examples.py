"""Asks a model for JSON, giving worked examples as earlier turns, which suits small models.

Such a prompt holds the instructions and then alternating questions and answers, all separated by
lines of `---`.
"""

import re
from dataclasses import replace
from typing import Any

from stepwell.engine.context import Run
from stepwell.engine.task import Task
from stepwell.errors import RunError
from stepwell.models.messages import Message, Reply, UserMessage
from stepwell.text import Json


async def ask_by_example(run: Run, task: Task, prompt: str, question: str, fields: Json) -> Any:
    """Ask for an object that has all of `fields`, which maps names to JSON Schemas.

    Any other reply raises `RunError`.
    """
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    task = replace(task, output_schema=schema | {"additionalProperties": False})
    instructions, *examples = map(str.strip, re.split(r"(?m)^---\s*$", run.prompt(task, prompt)))
    turns: list[Message] = [
        Reply(it) if n % 2 else UserMessage(it) for n, it in enumerate(examples)
    ]
    reply = await run.ask(task, [*turns, UserMessage(question)], instructions=instructions)
    try:
        return task.answer(reply.text).output
    except ValueError as problem:
        message = f"Nothing was stored, since the model's reply can't be used: {problem}"
        raise RunError(message, code="invalid_output") from None
