"""ReAct (Yao et al., 2022), on the model's own tool calling."""

from pydantic import NonNegativeInt

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.errors import RunError
from stepwell.models.messages import Message, Reply, UserMessage
from stepwell.strategies.code import run_code
from stepwell.strategies.parsing import unusable
from stepwell.strategies.registry import strategy
from stepwell.strategies.subagents import Subagents


@strategy
async def react(run: Run, task: Task, repairs: NonNegativeInt = 2) -> Answer:
    """Call tools and read their results until there is an answer."""
    if task.agent.code:
        return await run_code(run, task)
    messages: list[Message] = [UserMessage(task.input)]
    subagents = Subagents(run, task)
    tools, served = task.agent.tools, (task.reachable_client_tools | subagents.specs).values()
    while True:
        reply = await run.ask(task, messages, tools=tools, served=served, aloud=task.aloud)
        messages.append(reply)
        if reply.calls:
            messages += await run.gather(subagents.call(call) for call in reply.calls)
            if subagents.successor:
                return await subagents.hand_off(messages)
            continue
        try:
            return _answer(task, reply)
        except ValueError as problem:
            if not repairs:
                raise unusable(str(problem)) from None
            repairs -= 1
            messages.append(UserMessage(run.prompt(task, "repair", problem=str(problem))))


def _answer(task: Task, reply: Reply) -> Answer:
    if reply.stop == "filtered":
        raise RunError("The provider's content filter stopped the reply.", code="content_filtered")
    if reply.stop == "length":
        raise ValueError("it was cut off at the token limit (max_tokens), so it must be shorter")
    if not reply.text.strip():
        raise ValueError("it was empty")
    return task.answer(reply.text)
