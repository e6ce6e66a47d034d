"""The `@strategy` decorator, and the registry that finds strategies by name and version.

Built-in strategies, plug-ins' and a project's own are all declared in the same way.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from types import ModuleType
from typing import Any, overload

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from stepwell import plugins
from stepwell.engine.context import Run
from stepwell.engine.replay import Work
from stepwell.engine.task import Task
from stepwell.errors import ProjectError, RunError, nearest
from stepwell.project.code import import_folder
from stepwell.project.config import StrategyChoice
from stepwell.project.validation_errors import describe_errors

Function = Callable[..., Work]
_FOLDER = [str(Path(__file__).parent)]


@dataclass
class Strategy:
    """One version of a strategy. Calling it calls the decorated function."""

    function: Function
    name: str
    version: int

    def __call__(self, run: Run, task: Task, *args: Any, **parameters: Any) -> Work:
        return self.function(run, task, *args, **parameters)

    def check(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Validate parameters and convert them to the function's types, or raise `ProjectError`."""
        known = self._parameters.model_fields
        if unknown := next((name for name in parameters if name not in known), None):
            raise ProjectError(
                f"{self.name} has no parameter {unknown!r}. {nearest(unknown, known)}"
            )
        try:
            return dict(self._parameters.model_validate(parameters))
        except ValidationError as error:
            raise ProjectError(
                f"{self.name}'s {next(describe_errors(self._parameters, error))}"
            ) from None

    def definition(self) -> dict[str, Any]:
        """Return what is stored about the strategy at deploy."""
        return {
            "version": self.version,
            "description": (inspect.getdoc(self.function) or "").partition("\n\n")[0],
            "parameters": self._schema,
        }

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return self._parameters.model_json_schema()

    @cached_property
    def _parameters(self) -> type[BaseModel]:
        own = list(inspect.signature(self.function, eval_str=True).parameters.values())[2:]
        fields: dict[str, Any] = {
            p.name: (
                Any if p.annotation is p.empty else p.annotation,
                ... if p.default is p.empty else p.default,
            )
            for p in own
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


@overload
def strategy(function: Function, /) -> Strategy: ...
@overload
def strategy(*, name: str | None = None, version: int = 1) -> Callable[[Function], Strategy]: ...
def strategy(
    function: Function | None = None, /, *, name: str | None = None, version: int = 1
) -> Strategy | Callable[[Function], Strategy]:
    """Declare `async def NAME(run, task, ...)` as a strategy that agents can use.

    The function gets a `Run` and a `Task`, and returns an `Answer`. Its other parameters are set in
    the agent's file or the request, and are checked against their type hints. The first paragraph
    of its docstring is its description.

    The function is replayed from the start whenever a run resumes. It must therefore be
    deterministic, and use `run` for every model call, tool call, random number and clock reading.

    Args:
        name: The name that agents use for the strategy. The default is the function's name.
        version: To change which calls a strategy makes on `run`, add a function with the same
            `name` and a higher version beside the old one. Runs in flight keep their version.

    Example:
        @strategy
        async def checked(run: Run, task: Task, rounds: int = 1) -> Answer:
            '''Answer, and then check the answer.'''
            answer = await run.solve(task.part(task.input), "react")
            for _ in range(rounds):
                prompt = f"Correct this answer to {task.input!r}: {answer.text}"
                answer = await run.solve(task.part(prompt), "react")
            return answer
    """

    def declare(function: Function) -> Strategy:
        takes = inspect.signature(function).parameters
        if not inspect.iscoroutinefunction(function) or len(takes) < 2:
            raise TypeError(f"a strategy is `async def {function.__name__}(run, task, …)`")
        return Strategy(function, name or function.__name__, version)

    return declare(function) if function else declare


class Registry:
    """Every strategy that a project can use: built in, from plug-ins, and its own."""

    def __init__(self, project: Path) -> None:
        built_in = [import_module(it.name) for it in walk_packages(_FOLDER, f"{__package__}.")]
        own = _by_version(_members(import_folder(project, "strategies")))
        # A project's strategy hides any other of its name, so a new built-in breaks nobody.
        others = _by_version([*_members(built_in), *plugins.members("strategies")])
        hidden = {name for (name, version), found in own.items() if found not in others.values()}
        self._all = {key: found for key, found in others.items() if key[0] not in hidden} | own

    @property
    def latest(self) -> dict[str, Strategy]:
        return {name: self._all[name, version] for name, version in sorted(self._all)}

    def begin(self, choice: StrategyChoice, version: int, run: Run, task: Task) -> Work:
        """Return the strategy's unstarted coroutine, at the version that the run began with."""
        if not (found := self._all.get((choice.name, version))):
            raise RunError(
                f"This run began on version {version} of the strategy {choice.name!r}, which is "
                "no longer deployed.",
                code="strategy_changed",
            )
        try:
            return found(run, task, **found.check(choice.parameters))
        except ProjectError as error:
            raise RunError(error.message, code="invalid_strategy") from error


def _members(modules: Iterable[ModuleType]) -> list[Any]:
    return [member for module in modules for member in vars(module).values()]


def _by_version(members: list[Any]) -> dict[tuple[str, int], Strategy]:
    strategies: dict[tuple[str, int], Strategy] = {}
    for found in (member for member in members if isinstance(member, Strategy)):
        if strategies.setdefault((found.name, found.version), found) is not found:
            raise ProjectError(f"Two strategies are named {found.name!r}. Rename one.")
    return strategies
