"""Loads the plug-ins that installed packages declare as entry points in `stepwell.KIND`.

A plug-in is trusted code. It is imported only by a function that needs its kind.
"""

from functools import cache
from importlib.metadata import EntryPoint, distributions
from inspect import ismodule
from typing import Any, Literal

from stepwell.errors import ProjectError

Kind = Literal["tools", "adapters", "strategies", "providers", "listeners", "hosts", "frameworks"]


def names(kind: Kind) -> list[str]:
    return sorted(name for group, name in _installed() if group == f"stepwell.{kind}")


def load(kind: Kind, name: str) -> Any:
    point = _installed()[f"stepwell.{kind}", name]
    try:
        return point.load()
    except Exception as error:
        raise ProjectError(
            f"The plug-in {name!r} ({point.value}, in {point.group}) could not be loaded: "
            f"{type(error).__name__}: {error}"
        ) from error


def members(kind: Kind) -> list[Any]:
    """Load every plug-in of this kind. A plug-in that is a module contributes all its members."""
    found = [load(kind, name) for name in names(kind)]
    return [member for one in found for member in (vars(one).values() if ismodule(one) else [one])]


@cache
def _installed() -> dict[tuple[str, str], EntryPoint]:
    points = (point for package in distributions() for point in package.entry_points)
    return {(p.group, p.name): p for p in points if p.group.startswith("stepwell.")}
