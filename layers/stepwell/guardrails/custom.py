"""A project's own guardrails. They run in `toolbox`, with its packages and under a deadline."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepwell.errors import ProjectError, nearest
from stepwell.guardrails.checks import Check
from stepwell.project.code import import_folder
from stepwell.project.sections.agent import READY


@dataclass(frozen=True)
class Guardrail:
    function: Callable[..., Any]

    def __call__(self, check: Check, /, **parameters: Any) -> Any:
        return self.function(check, **parameters)


def guardrail(function: Callable[..., Any], /) -> Guardrail:
    """Declare `def NAME(check, PARAMETERS…)`, sync or async, as a guardrail.

    It returns None to allow, returns a value to use in place of `check.value`, or raises `Block`.
    """
    if function.__name__ in READY:
        raise ProjectError(f"Stepwell has a guardrail named {function.__name__!r}. Rename yours.")
    return Guardrail(function)


def load_guardrails(root: Path) -> dict[str, Guardrail]:
    members = (it for module in import_folder(root, "guardrails") for it in vars(module).values())
    found: dict[str, Guardrail] = {}
    for member in (it for it in members if isinstance(it, Guardrail)):
        if found.setdefault(name := member.function.__name__, member) is not member:
            raise ProjectError(f"Two guardrails are named {name!r}. Rename one.")
    return found


def find(guardrails: dict[str, Guardrail], name: str, parameters: dict[str, Any]) -> Guardrail:
    if not (found := guardrails.get(name)):
        hint = nearest(name, [*guardrails, *READY])
        raise ProjectError(f"guardrails: there is no {name!r}. {hint}")
    try:
        inspect.signature(found.function).bind(None, **parameters)
    except TypeError as error:
        raise ProjectError(f"guardrails: {name}: {error}.") from None
    return found
