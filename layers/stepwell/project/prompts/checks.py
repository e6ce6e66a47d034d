"""Checks a prompt when it is saved, so that errors are found before a run uses it."""

from collections.abc import Collection, Iterator, Mapping

from stepwell.errors import nearest
from stepwell.project.config import Agent
from stepwell.project.prompts.prompt import BUILTIN, MAX_CHARACTERS, Prompt, prompt_id
from stepwell.project.prompts.registry import Prompts
from stepwell.project.sections.agent import INSTRUCTIONS
from stepwell.project.validation_errors import TemplateProblem


def check(
    prompt: Prompt, others: Prompts, agents: Mapping[str, Agent], strategies: Collection[str]
) -> None:
    """Raise TemplateProblem unless the prompt is valid alongside the `others`."""
    _check_place(prompt, agents, strategies)
    if len(prompt.template) > MAX_CHARACTERS:
        raise TemplateProblem(f"it is over {MAX_CHARACTERS:,} characters long")
    needed = prompt.variables()
    for given, advice in _uses(prompt, others.for_run([prompt]), agents):
        for name in sorted(needed.keys() - given, key=lambda it: (needed[it], it)):
            problem = f"it is given no variable {name!r}. {nearest(name, given)}{advice}"
            raise TemplateProblem(problem, needed[name])


def _check_place(prompt: Prompt, agents: Collection[str], strategies: Collection[str]) -> None:
    """Check that the agent or strategy in the prompt's id exists."""
    match prompt.id.rpartition("/")[0].split("/", 1):
        case ["agents", agent] if agent not in agents:
            raise TemplateProblem(f"no agent is named {agent!r}. {nearest(agent, agents)}")
        case ["strategies", strategy] if strategy not in strategies:
            raise TemplateProblem(
                f"no strategy is named {strategy!r}. {nearest(strategy, strategies)}"
            )


def _uses(
    prompt: Prompt, prompts: Prompts, agents: Mapping[str, Agent]
) -> Iterator[tuple[Collection[str], str]]:
    """Yield the variables that each known use of the prompt provides, with advice for errors.

    The variables that a project's own strategy passes are not known, so they are not checked.
    """
    if original := prompts.by_id.get(BUILTIN + prompt.name):
        yield original.variables(), ""
    for agent in agents.values():
        if not agent.prompt and prompt.id == prompt_id(INSTRUCTIONS, agent.name):
            yield (), f" To have variables, the agent {agent.name} needs a `prompt`."
        if (
            agent.prompt
            and prompts.find(agent.prompt.name, agent.name, agent.strategy.name) is prompt
        ):
            yield agent.prompt.given, f" See `prompt` in the agent {agent.name}."
