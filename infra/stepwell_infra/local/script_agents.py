"""Carries the agents that a script or a notebook defines to the toolbox's workers.

Importing the script there would run it again. Its agents are pickled instead, together with the
script's own functions and classes and the variables that those use. Workers import the result as a
module that has no file.
"""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, get_type_hints

from stepwell.agent import Agent
from stepwell.errors import ProjectError
from stepwell.project.code import SCRIPT_MODULE, Sources
from stepwell.tools.hooks import hooks_of
from stepwell.tools.signatures import innermost

_MODULE = """\
import pickle, sys
from stepwell import startup

sys.path.extend(folder for folder in {folders!a} if folder not in sys.path)
_agents, _hooks = pickle.loads({pickled!a})
for _hook in _hooks:
    startup(_hook)
globals().update(_agents)
"""


@dataclass(frozen=True)
class ScriptAgents:
    """The reference of each agent by its name, and the source of the module that holds them."""

    references: dict[str, str] = field(default_factory=dict)
    source: str = ""

    @classmethod
    def of(cls, agents: Sequence[Agent[Any]]) -> Self:
        """Pack these agents, and those that they name as objects."""
        if not agents:
            return cls()
        by_variable: dict[str, Agent[Any]] = {}
        for agent in _with_teams(agents):
            if by_variable.setdefault(_variable(agent), agent) is not agent:
                raise ProjectError(f"Two agents are named {agent.name!r}. Rename one.")
        hooks = hooks_of("__main__")
        tools = [it for agent in by_variable.values() for it in agent.tools or () if callable(it)]
        for function in tools:
            _evaluate_hints(function)
        # Everything is pickled at once, so that functions that share a variable still do.
        pickled = _pickle((by_variable, hooks), functions=[*tools, *hooks])
        # The script may import modules that lie beside it.
        folders = [str(Path(folder).resolve()) for folder in sys.path]
        references = {
            agent.required_name(): f"{SCRIPT_MODULE}:{variable}"
            for variable, agent in by_variable.items()
        }
        return cls(references, _MODULE.format(folders=folders, pickled=pickled))

    def sources(self, root: Path) -> Sources:
        return {str(root / f"{SCRIPT_MODULE}.py"): self.source} if self.source else {}


def _with_teams(agents: Sequence[Agent[Any]]) -> Iterator[Agent[Any]]:
    for agent in agents:
        if not isinstance(agent, Agent):
            raise ProjectError(
                "agents: takes stepwell.Agent objects. Name any other agent in a file, with `code`."
            )
        yield agent
        yield from _with_teams(agent.team)


def _variable(agent: Agent[Any]) -> str:
    name = agent.required_name()
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,49}", name, re.ASCII):
        raise ProjectError(f"The name {name!r} should be up to 50 letters, digits, _ and -.")
    return f"agent_{name.replace('-', '_')}"


def _evaluate_hints(function: Callable[..., Any]) -> None:
    """Evaluate type hints that are strings, since the names that only they use are not pickled."""
    source = innermost(function)
    if inspect.isfunction(source):
        with suppress(NameError):  # The toolbox reports this if it is a parameter's hint.
            source.__annotations__.update(get_type_hints(source, include_extras=True))


def _pickle(value: Any, *, functions: list[Callable[..., Any]]) -> bytes:
    import cloudpickle  # type: ignore[import-untyped]

    try:
        pickled: bytes = cloudpickle.dumps(value)
    except Exception as error:
        culprit = "An agent"
        for function in functions:
            try:
                cloudpickle.dumps(function)
            except Exception:
                culprit = f"The function {getattr(innermost(function), '__name__', function)}"
                break
        raise ProjectError(
            f"{culprit} uses a value that can't be copied to the process that runs tools "
            f"({error}). Make that value in a @startup function, or move both to a module that "
            "the script imports."
        ) from error
    return pickled
