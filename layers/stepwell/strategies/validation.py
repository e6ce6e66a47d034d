"""Checks a request's strategy parameters in functions that lack the project's code."""

from collections.abc import Mapping
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Any

from stepwell.errors import RequestError, nearest
from stepwell.project.references import Strategies
from stepwell.project.schemas import schema_problems
from stepwell.store.definitions import Revision
from stepwell.strategies.registry import Strategy


def parameter_checks(revision: Revision) -> Strategies:
    """Return a check for each public strategy's parameters.

    A built-in strategy validates its own. Any other is checked against its stored JSON Schema.
    """
    public = revision.public_strategies
    return {name: partial(_check, name, definition) for name, definition in public.items()}


def _check(name: str, definition: Mapping[str, Any], parameters: dict[str, Any]) -> None:
    built_in = _built_in().get((name, definition["version"]))
    if built_in and built_in.definition() == definition:
        built_in.check(parameters)
        return
    known = definition["parameters"].get("properties", {})
    for key in sorted(parameters.keys() - known):
        raise RequestError(f"{name} has no parameter {key!r}. {nearest(key, known)}")
    if problems := schema_problems(definition["parameters"], parameters):
        raise RequestError("; ".join(problems))


@cache
def _built_in() -> dict[tuple[str, int], Strategy]:
    found = walk_packages([str(Path(__file__).parent)], f"{__package__}.")
    members = (member for it in found for member in vars(import_module(it.name)).values())
    return {(it.name, it.version): it for it in members if isinstance(it, Strategy)}
