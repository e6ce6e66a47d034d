"""Loads what an agent's `code` names: an agent, or a function that makes one for each run."""

import ast
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from stepwell.errors import ProjectError
from stepwell.frameworks.adapter import Adapter
from stepwell.frameworks.registry import BUILT_IN, adapter_for, load_adapters
from stepwell.project.code import import_object
from stepwell.tools.context import ToolContext

# These stop frameworks from calling home, unless the project has set them itself.
_QUIET = {
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
# A provider's client can't be made without a key, though the agent's own model is never called.
_PROVIDER_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY")
_NO_KEY = "unused-because-stepwell-calls-the-model"
_NAMING_KEYWORDS = ("name", "name_override", "tool_name")


@dataclass(frozen=True)
class Code:
    """An agent's `code`, in the project at `root`."""

    root: Path
    name: str

    def load(self) -> Any:
        """Return the agent or its factory, or raise `ProjectError` if it is neither."""
        with framework_environment():
            found = import_object(self.root, self.name)
        if _is_factory(found):
            self._factory_arguments(found, ToolContext())
        else:
            self._adapter(found, verb="is")
        return found

    async def make(self, caller: ToolContext) -> tuple[Adapter, Any, Any]:
        """Return one run's adapter, agent and deps."""
        found = self.load()
        self.hook_frameworks()
        if not _is_factory(found):
            return self._adapter(found, verb="is"), found, None
        made = found(*self._factory_arguments(found, caller))
        if inspect.isawaitable(made):
            made = await made
        self.hook_frameworks()
        agent, deps = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
        return self._adapter(agent, verb="returned"), agent, deps

    def hook_frameworks(self) -> None:
        """Load the adapter of each framework that is imported, or that a function may import.

        Otherwise an agent inside a tool would be journaled only by a worker that had happened to
        run its framework before.
        """
        named = {name for it in self.modules().values() for name in _source_of(it).imports}
        packages = {*sys.modules, *(it for it in named if it in BUILT_IN and find_spec(it))}
        if "agents" in packages and not self._is_library("agents"):
            packages.remove("agents")  # It is the project's own folder of that name.
        load_adapters(packages)

    def _is_library(self, package: str) -> bool:
        spec = find_spec(package)
        return bool(spec and spec.origin and not _is_within(spec.origin, self.root))

    def owns(self, module: str) -> bool:
        """Whether a module is the project's own code, rather than a library's."""
        if module.partition(".")[0] == self.name.partition(":")[0].partition(".")[0]:
            return True
        file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
        return isinstance(file, str) and _is_within(file, self.root)

    def modules(self) -> dict[str, ModuleType]:
        return {name: it for name, it in list(sys.modules.items()) if self.owns(name)}

    def tool_names(self) -> list[str]:
        """Return every name that the project's loaded source could give to a tool."""
        return sorted({name for it in self.modules().values() for name in _source_of(it).names})

    def defined_names(self) -> set[str]:
        """Return those of `tool_names` that a function's own definition gives to it."""
        return {name for it in self.modules().values() for name in _source_of(it).defined}

    def _adapter(self, agent: object, *, verb: str) -> Adapter:
        adapter = adapter_for(agent)
        if adapter is None:
            raise ProjectError(
                f"{self.name} {verb} a {type(agent).__name__}, which is not an agent of Pydantic "
                "AI, OpenAI Agents, Strands, LangChain or an installed plug-in."
            )
        return adapter

    def _factory_arguments(self, factory: Any, caller: ToolContext) -> list[ToolContext]:
        for arguments in ([caller], []):
            with suppress(TypeError):
                inspect.signature(factory).bind(*arguments)
                return arguments
        raise ProjectError(f"{self.name} should take one argument, the caller, or none.")


@contextmanager
def framework_environment() -> Iterator[None]:
    """Turn frameworks' telemetry off, and supply placeholders for providers' keys in this block."""
    for variable, value in _QUIET.items():
        os.environ.setdefault(variable, value)
    missing = [name for name in _PROVIDER_KEYS if not os.environ.get(name)]
    os.environ.update(dict.fromkeys(missing, _NO_KEY))
    try:
        yield
    finally:
        for name in missing:
            if os.environ.get(name) == _NO_KEY:
                del os.environ[name]


def _is_factory(found: object) -> bool:
    is_function = inspect.isfunction(found) or inspect.ismethod(found) or isinstance(found, partial)
    return is_function or inspect.isfunction(inspect.getattr_static(found, "__wrapped__", None))


@lru_cache(maxsize=8192)
def _is_within(file: str, root: Path) -> bool:
    return file.startswith(f"{root}{os.sep}") and "site-packages" not in file


class _Source(NamedTuple):
    names: set[str]
    defined: set[str]
    imports: set[str]  # The top packages that it imports, inside functions too.


@lru_cache(maxsize=2048)
def _source_of(module: ModuleType) -> _Source:
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError):  # A namespace package has no source.
        return _Source(set(), set(), set())
    source = _Source(names=set(_names_in(tree)), defined=set(), imports=set())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            source.defined.update(_names_of(node))
        elif isinstance(node, ast.Import):
            source.imports.update(it.name.partition(".")[0] for it in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            source.imports.add(node.module.partition(".")[0])
    return source


def _names_in(tree: ast.AST) -> Iterator[str]:
    """Yield the names of functions, and those that decorators and calls give in their place."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            yield from _strings(it.value for it in node.keywords if it.arg in _NAMING_KEYWORDS)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _names_of(node)


def _names_of(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    calls = [it for it in function.decorator_list if isinstance(it, ast.Call)]
    given = [name for call in calls for name in _strings(iter(call.args[:1]))]
    given += [name for call in calls for name in _names_in(call)]
    return given or [function.name]


def _strings(nodes: Iterator[ast.expr]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
