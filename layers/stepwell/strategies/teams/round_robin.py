"""Multi-agent debate (Du et al., 2023), with the judge of Liang et al. (2023)."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import Field

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.errors import RunError
from stepwell.project.naming import AgentName
from stepwell.strategies.answers import majority, tally
from stepwell.strategies.conclusion import answer_from
from stepwell.strategies.parsing import unusable
from stepwell.strategies.registry import strategy
from stepwell.strategies.teams.members import Members, outcome, turn


@dataclass
class Conversation:
    said: list[dict[str, str]] = field(default_factory=list)
    # Each speaker's latest answer, by its index in `agents`.
    positions: dict[int, Answer] = field(default_factory=dict)
    failure: RunError | None = None

    @property
    def agreed(self) -> bool:
        return len(tally(self.positions.values())) == 1


@strategy
async def round_robin(
    run: Run,
    task: Task,
    agents: Members,
    rounds: Annotated[int, Field(ge=1, le=50)] = 3,
    until: Annotated[str, Field(min_length=1)] | None = None,
    settle: Literal["judge", "vote"] = "judge",
    judge: AgentName | None = None,
) -> Answer:
    """Have agents speak in turn until they agree. If they never do, a judge or a vote decides."""
    talk = await _converse(run, task, agents, rounds, until)
    if not talk.positions:
        raise talk.failure or unusable("the conversation ended before anything was said")
    if talk.agreed or settle == "vote":
        return majority([*talk.positions.values()])
    prompt = run.prompt(task, "round_robin_judge", task=task.input, said=talk.said)
    if judge:
        return await turn(run, replace(task, input=prompt), judge)
    return await answer_from(run, task, prompt)


async def _converse(
    run: Run, task: Task, agents: list[str], rounds: int, until: str | None
) -> Conversation:
    talk = Conversation()
    for number, agent in enumerate(agents * rounds):
        prompt = run.prompt(
            task, "round_robin_turn", task=task.input, said=talk.said, you=agent, until=until
        )
        answer = await outcome(run, task.part(prompt, task.output_schema), agent)
        if task.standing.limit and isinstance(answer, RunError):
            raise answer
        if isinstance(answer, RunError):
            talk.failure = answer
            continue
        answer, ends = _without(until, answer)
        if answer.text:
            talk.said.append({"agent": agent, "text": answer.text})
            talk.positions[number % len(agents)] = answer
            task.keep(majority([*talk.positions.values()]))
        if ends or (not until and number + 1 >= len(agents) and talk.agreed):
            break
    return talk


def _without(word: str | None, answer: Answer) -> tuple[Answer, bool]:
    """Remove the stop word from an answer, and return whether it was there.

    The word counts only as the whole last line, so "NOT APPROVED" does not match "APPROVED".
    """
    if not word or not isinstance(answer.output, str):
        return answer, False
    rest, _, last = answer.output.strip().rpartition("\n")
    if last.strip(" *`.!").casefold() != word.strip(" *`.!").casefold():
        return answer, False
    return Answer(rest.strip()), True
