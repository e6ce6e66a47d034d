"""Templates that produce JSON values, for workflows.

A variable is never evaluated as a template.
"""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from stepwell.project.prompts.prompt import Prompt
from stepwell.project.validation_errors import TemplateProblem
from stepwell.text import clean_json

_ONE_EXPRESSION = re.compile(r"\{\{-?((?:(?!\{\{).)*?)-?\}\}", re.DOTALL)


def expression(source: str) -> str:
    """Return an expression as a template, adding braces if it was written without them."""
    return source if _ONE_EXPRESSION.fullmatch(source.strip()) else f"{{{{ {source} }}}}"


def fill(template: Any, variables: Mapping[str, Any]) -> Any:
    """Render every string in a JSON value.

    A string that is one `{{ … }}` keeps its value's type.
    """
    match template:
        case dict():
            return {key: fill(part, variables) for key, part in template.items()}
        case list():
            return [fill(part, variables) for part in template]
        case str() if only := _ONE_EXPRESSION.fullmatch(template.strip()):
            return _loaded(_prompt(f"{{{{ ({only[1]}) | tojson }}}}").render(variables))
        case str() if re.search(r"\{[{%#]", template):
            return _prompt(template).render(variables)
    return template


def names_in(template: Any) -> set[str]:
    """Return the variables that a JSON template reads. Raise TemplateProblem if it is invalid."""
    if isinstance(template, str):
        return set(_variables(template))
    parts = list(template.values()) if isinstance(template, dict) else template
    return set().union(*map(names_in, parts)) if isinstance(parts, list) else set()


@lru_cache(maxsize=256)  # A workflow is validated again in every replay.
def _variables(source: str) -> tuple[str, ...]:
    return tuple(_prompt(source).variables())


def _prompt(source: str) -> Prompt:
    return Prompt("inline", source, "tenant")


def _loaded(text: str) -> Any:
    try:
        return clean_json(json.loads(text))
    except (ValueError, RecursionError):
        raise TemplateProblem("its value is too long or too deep") from None
