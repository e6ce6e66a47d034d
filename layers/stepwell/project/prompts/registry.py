"""Finds and renders the prompts of one revision. A variable is never evaluated as a template."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from stepwell.errors import RunError, nearest
from stepwell.project.prompts.prompt import BUILTIN, Prompt, candidates
from stepwell.project.validation_errors import TemplateProblem

BUILT_IN = Path(__file__).parent / "builtin"


class Prompts:
    def __init__(self, prompts: Iterable[Prompt] = ()) -> None:
        # A revision may be run by a later release, so that release's built-in prompts are added.
        self.by_id = {prompt.id: prompt for prompt in (*built_in(), *prompts)}
        self.used: dict[str, dict[str, Any]] = {}

    def for_run(self, pinned: Iterable[Prompt] = ()) -> "Prompts":
        """Return a copy with the `pinned` versions, whose `used` records the prompts of one run."""
        return Prompts([*self.by_id.values(), *pinned])

    def find(self, name: str, agent: str = "", strategy: str = "") -> Prompt | None:
        ids = candidates(name, agent, strategy)
        return next((self.by_id[id] for id in ids if id in self.by_id), None)

    def missing(self, name: str) -> str:
        others = {prompt.name for prompt in self.by_id.values()} - {name}
        return f"There is no prompt {name!r}. {nearest(name, others)}"

    def render(
        self, name: str, variables: Mapping[str, Any], *, agent: str = "", strategy: str = ""
    ) -> str:
        if not (prompt := self.find(name, agent, strategy)):
            raise RunError(self.missing(name), code="prompt_failed")
        self.used[prompt.id] = {"origin": prompt.origin, "version": prompt.version}
        try:
            return prompt.render(variables)
        except TemplateProblem as error:
            place = f"The prompt {prompt.id} ({prompt.origin}, version {prompt.version})"
            raise RunError(error.within(place), code="prompt_failed") from None


@cache
def built_in() -> tuple[Prompt, ...]:
    return tuple(
        Prompt(BUILTIN + file.stem, file.read_text(encoding="utf-8"), "builtin")
        for file in sorted(BUILT_IN.glob("*.md"))
    )
