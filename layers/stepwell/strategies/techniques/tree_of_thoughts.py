"""Tree of Thoughts (Yao et al., 2023): breadth-first search that keeps the best few states."""

from dataclasses import dataclass, replace
from statistics import fmean

from pydantic import Field, PositiveInt

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.conclusion import answer_from, keep_working
from stepwell.strategies.ids import fresh_id
from stepwell.strategies.parsing import ask_for, unusable
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.judging import TOP_SCORE, Rating
from stepwell.strategies.techniques.shapes import Count, Shape, Words


class Thought(Shape):
    thought: Words
    final: bool = False


class Proposals(Shape):
    thoughts: list[Thought] = Field(min_length=1)


@dataclass(frozen=True)
class State:
    id: str = ""  # The state's position in the tree, such as "2.1".
    path: tuple[str, ...] = ()
    final: bool = False
    score: float = 0


@strategy
async def tree_of_thoughts(
    run: Run,
    task: Task,
    depth: PositiveInt = 3,
    branches: Count = 3,
    beam: Count = 2,
    evaluations: Count = 1,
) -> Answer:
    """Try several next steps at a time, and follow the most promising."""
    graph, frontier = await fresh_id(run, "tree"), [State()]
    for _ in range(depth):
        growing = (_propose(run, task, it, branches) for it in frontier if not it.final)
        children = [child for brood in await run.survivors(task, growing) for child in brood]
        scored = await run.survivors(task, (_value(run, task, it, evaluations) for it in children))
        if not scored:
            break
        rivals = [it for it in frontier if it.final] + scored
        frontier = sorted(rivals, key=lambda state: -state.score)[:beam]
        keep_working(task, list(frontier[0].path))
        await run.gather(_draw(run, graph, state, state in frontier) for state in rivals)
        if frontier[0].final:
            break
    if not (path := frontier[0].path):
        raise unusable("no first step was proposed and scored")
    prompt = run.prompt(task, "tree_of_thoughts_answer", task=task.input, steps=path)
    return await answer_from(run, task, prompt)


async def _propose(run: Run, task: Task, state: State, count: int) -> list[State]:
    known = {"task": task.input, "steps": state.path, "count": count}
    prompt = run.prompt(task, "tree_of_thoughts_propose", **known)
    distinct = {it.thought: it for it in (await ask_for(run, task, Proposals, prompt)).thoughts}
    return [
        State(f"{state.id}.{number}".lstrip("."), (*state.path, it.thought), it.final)
        for number, it in enumerate(list(distinct.values())[:count], 1)
    ]


async def _value(run: Run, task: Task, state: State, times: int) -> State | None:
    prompt = run.prompt(task, "tree_of_thoughts_evaluate", task=task.input, steps=state.path)
    ratings = await run.survivors(task, (ask_for(run, task, Rating, prompt) for _ in range(times)))
    return replace(state, score=fmean(it.score for it in ratings) / TOP_SCORE) if ratings else None


async def _draw(run: Run, graph: str, state: State, kept: bool) -> None:
    parent = state.id.rpartition(".")[0]
    await run.emit(
        "graph.node",
        graph=graph,
        id=state.id,
        label=state.path[-1],
        after=[parent] if parent else [],
        state="done" if kept else "pruned",
        score=state.score,
    )
