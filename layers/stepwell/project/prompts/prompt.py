"""One version of one prompt. Its id says where it applies, and is its path in `prompts/`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from stepwell.project.render_budget import PROMPT_STEPS
from stepwell.project.validation_errors import TemplateProblem
from stepwell.text import clean

Origin = Literal["builtin", "project", "tenant"]
BUILTIN = "builtin/"
MAX_CHARACTERS = 100_000
_MAX_OUTPUT = 2_000_000


@dataclass(frozen=True)
class Prompt:
    id: str
    template: str
    origin: Origin
    version: int = 0  # Zero until the prompt is stored.

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2]

    def render(self, variables: Mapping[str, Any]) -> str:
        if self._is_plain:
            return self.template.strip()
        from stepwell.project.template_sandbox import render_prompt

        bounded = self.origin != "builtin"
        text = render_prompt(self.template, variables, steps=PROMPT_STEPS if bounded else math.inf)
        if bounded and len(text) > _MAX_OUTPUT:
            raise TemplateProblem(f"it prints over {_MAX_OUTPUT:,} characters")
        return clean(text).strip()  # A template can spell a NUL, which Postgres cannot hold.

    def variables(self) -> dict[str, int]:
        """Return the variables that the prompt needs, each with the line where it is first read."""
        if self._is_plain:
            return {}
        from stepwell.project.template_sandbox import prompt_variables

        return prompt_variables(self.template)

    @property
    def _is_plain(self) -> bool:
        return not re.search(r"\{[{%#]", self.template)


def prompt_id(name: str, agent: str = "", strategy: str = "") -> str:
    if agent:
        return f"agents/{agent}/{name}"
    return f"strategies/{strategy}/{name}" if strategy else name


def candidates(name: str, agent: str = "", strategy: str = "") -> list[str]:
    """Return the ids under which to look for the prompt `name`, the most specific first."""
    ids = [prompt_id(name, agent, strategy), prompt_id(name, "", strategy), name, BUILTIN + name]
    return list(dict.fromkeys(ids))
