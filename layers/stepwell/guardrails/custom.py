"""Declares and loads a project's own guardrails.

They run in the `toolbox` function, with the project's packages and under a timeout.
"""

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
    """Declare a function in the project's `guardrails/` folder as a guardrail.

    The function may be sync or async. It takes a `Check`, and then the parameters that the
    project's settings give it. It returns None to allow the value, returns a value of the same type
    to replace it, or raises `Block` to end the run. It may be called more than once for one value.

        @guardrail
        def refund_cap(check: Check, most: int = 100):
            if check.tool == "refund" and check.value["amount"] > most:
                raise Block(f"refunds stop at {most}.")
    """
    if function.__name__ in READY:
        raise ProjectError(f"Stepwell has a guardrail named {function.__name__!r}. Rename yours.")
    return Guardrail(function)


def load_guardrails(root: Path, *, afresh: bool = True) -> dict[str, Guardrail]:
    modules = import_folder(root, "guardrails", afresh=afresh)
    members = (it for module in modules for it in vars(module).values())
    found: dict[str, Guardrail] = {}
    for member in (it for it in members if isinstance(it, Guardrail)):
        if found.setdefault(name := member.function.__name__, member) is not member:
            raise ProjectError(f"Two guardrails are named {name!r}. Rename one.")
    return found


def find(guardrails: dict[str, Guardrail], name: str, parameters: dict[str, Any]) -> Guardrail:
    """Return the named guardrail, or raise ProjectError if it is missing or the call won't fit."""
    if not (found := guardrails.get(name)):
        hint = nearest(name, [*guardrails, *READY])
        raise ProjectError(f"guardrails: there is no {name!r}. {hint}")
    try:
        inspect.signature(found.function).bind(None, **parameters)
    except TypeError as error:
        raise ProjectError(f"guardrails: {name}: {error}.") from None
    return found
