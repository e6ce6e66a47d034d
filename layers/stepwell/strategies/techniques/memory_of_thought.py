"""Memory-of-Thought (Li and Qiu, 2023), where people's feedback says what is worth recalling."""

from dataclasses import replace

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.project.config import StrategyChoice
from stepwell.project.naming import InnerStrategy
from stepwell.service.learning.precedents import similar_runs
from stepwell.strategies.parsing import ask_for
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.shapes import Count, Shape, Share
from stepwell.text import Json

_CHAIN = StrategyChoice(name="chain_of_thought")


class Helpful(Shape):
    numbers: list[int]


@strategy
async def memory_of_thought(
    run: Run,
    task: Task,
    examples: Count = 2,
    candidates: Count = 6,
    min_score: Share = 0.7,
    inner: InnerStrategy = _CHAIN,
) -> Answer:
    """Recall this user's similar tasks that went well, and solve this one in their light."""
    wanted = {"query": task.input, "limit": max(examples, candidates), "min_score": min_score}
    memories = await run.look_up(task, similar_runs, **wanted)
    if len(memories) > examples:
        helpful = await run.attempt(task, _most_helpful(run, task, memories, examples))
        memories = (memories if helpful is None else helpful)[:examples]
    if memories:
        await run.emit("memories.recalled", runs=[memory["run"] for memory in memories])
        shown = run.prompt(task, "memory_of_thought_examples", memories=_worded(memories))
        task = replace(task, briefing=f"{task.briefing}\n\n{shown}".strip())
    return await run.solve(task, inner)


async def _most_helpful(run: Run, task: Task, memories: list[Json], count: int) -> list[Json]:
    """Ask the model which of the similar past tasks would help with this one."""
    known = {"task": task.input, "memories": _worded(memories), "count": count}
    picked = await ask_for(run, task, Helpful, run.prompt(task, "memory_of_thought_pick", **known))
    numbered = dict(enumerate(memories, 1))
    return [numbered[number] for number in dict.fromkeys(picked.numbers) if number in numbered]


def _worded(memories: list[Json]) -> list[Json]:
    return [
        {"number": number, "input": it["input"][:2000], "output": Answer(it["output"]).text[:4000]}
        for number, it in enumerate(memories, 1)
    ]
