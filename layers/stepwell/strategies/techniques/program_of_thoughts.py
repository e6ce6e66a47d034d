"""Program of Thoughts (Chen et al., 2022): the model writes a program, and the sandbox computes."""

import json
import re

from pydantic import NonNegativeInt

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.errors import RunError
from stepwell.models.messages import Message, Reply, ToolCall, UserMessage
from stepwell.strategies.conclusion import conclude
from stepwell.strategies.ids import fresh_id
from stepwell.strategies.parsing import unusable
from stepwell.strategies.registry import strategy

_FENCED = re.compile(r"^```[^\n]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_TOOL = "run_python"
_MARK = "[ans] "  # Sets the answer apart from whatever else the program prints.


@strategy
async def program_of_thoughts(run: Run, task: Task, repairs: NonNegativeInt = 2) -> Answer:
    """Write a Python program that computes the answer, and run it in the sandbox."""
    if _TOOL not in task.agent.tools:
        problem = f"program_of_thoughts runs code. Add {_TOOL} to {task.agent.name}'s tools."
        raise RunError(problem, code="invalid_strategy")
    prompt = run.prompt(task, "program_of_thoughts_write", task=task.input)
    messages: list[Message] = [UserMessage(prompt)]
    for _ in range(1 + repairs):
        reply = await run.ask(task.part(prompt), messages)
        try:
            result = await _execute(run, task, _program(reply))
        except ValueError as error:
            problem = str(error)
            repair = run.prompt(task, "program_of_thoughts_repair", error=problem)
            messages += [reply, UserMessage(repair)]
        else:
            return await conclude(run, task, result)
    raise unusable(f"its last program failed: {problem[-500:]}")


def _program(reply: Reply) -> str:
    if reply.stop != "done" or not reply.text.strip():
        raise ValueError("The program was empty or cut off.")
    return fenced[1] if (fenced := _FENCED.search(reply.text)) else reply.text


async def _execute(run: Run, task: Task, program: str) -> str:
    """Run the program in the sandbox, with no workspace files, and return the value of `ans`."""
    code = f"{program}\nprint({_MARK!r} + ('' if ans is None else str(ans)))"
    call = ToolCall(await fresh_id(run, "call"), _TOOL, json.dumps({"code": code}))
    result = await run.call(task, call)
    if result.is_error:
        raise ValueError(result.content)
    _, marked, value = result.content.rpartition(_MARK)
    if not marked or not value.strip():
        raise ValueError("No value of `ans` came back. Set it, and print nothing.")
    return value.strip()
