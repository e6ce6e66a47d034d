"""Reads a project's `prompts/` folder. An invalid or misplaced file fails the whole load."""

from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path

from stepwell.errors import ProjectError
from stepwell.project.config import Agent
from stepwell.project.prompts.checks import check
from stepwell.project.prompts.prompt import Prompt
from stepwell.project.prompts.registry import Prompts, built_in
from stepwell.project.sections.agent import check_prompt_name
from stepwell.project.validation_errors import TemplateProblem

_NOT_PROMPTS = ("readme.md", "thumbs.db", "desktop.ini")
_LAYOUT = "NAME.md, agents/AGENT/NAME.md or strategies/STRATEGY/NAME.md"


def read_prompts(
    root: Path,
    agents: Mapping[str, Agent],
    strategies: Collection[str],
    warn: Callable[[str], None],
) -> Prompts:
    """Return the project's prompts together with the built-in ones."""
    files = _files(root)
    own = {
        file: Prompt(id, read_template(root / file, file), "project") for id, file in files.items()
    }
    prompts = Prompts(own.values())
    problems = list(_unmet(prompts, agents))
    used = {agent.prompt.name for agent in agents.values() if agent.prompt}
    for file, prompt in own.items():
        try:
            check(prompt, prompts, agents, strategies)
        except TemplateProblem as error:
            problems.append(error.within(file))
        for doubt in doubts(prompt.name, prompt.template, used):
            warn(f"{file}: {doubt}")
    if problems:
        raise ProjectError("\n".join(problems))
    return prompts


def read_template(path: Path, shown: str) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise ProjectError(f"{shown}: cannot be read: {error.strerror}.") from None
    except UnicodeError:
        text = "\x00"
    if "\x00" in text:
        raise ProjectError(f"{shown}: is not UTF-8 text, or holds a NUL. Save it as UTF-8.")
    return text


def _files(root: Path) -> dict[str, str]:
    """Map each prompt's id to its file's path from the root."""
    files: dict[str, str] = {}
    for path in _walk(root / "prompts"):
        file = path.relative_to(root).as_posix()
        if files.setdefault(id := _id(file), file) != file:
            raise ProjectError(f"{files[id]} and {file} have the same name. Keep one.")
    return files


def _walk(folder: Path, depth: int = 2) -> Iterator[Path]:
    for path in sorted(folder.glob("[!.#~]*")):
        if path.is_dir() and depth:
            yield from _walk(path, depth - 1)
        elif path.name.lower() not in _NOT_PROMPTS and not path.name.endswith("~"):
            yield path


def _id(file: str) -> str:
    id, _, suffix = file.removeprefix("prompts/").rpartition(".")
    match id.split("/"):
        case [name] | ["agents" | "strategies", _, name] if suffix.lower() == "md":
            try:
                check_prompt_name(name)
            except ValueError as problem:
                raise ProjectError(f"{file}: {problem}. Rename it.") from None
            return id
    raise ProjectError(f"{file}: a prompt's file is {_LAYOUT}. Rename or move it.")


def _unmet(prompts: Prompts, agents: Mapping[str, Agent]) -> Iterator[str]:
    """Yield a problem for each agent whose `prompt` is missing or has a built-in's name."""
    for agent in agents.values():
        if not agent.prompt:
            continue
        name, place = agent.prompt.name, f"agents/{agent.name}.yaml: prompt"
        if any(name == prompt.name for prompt in built_in()):
            yield f"{place}: {name!r} is the name of a built-in prompt. Choose another."
        elif not prompts.find(name, agent.name, agent.strategy.name):
            yield f"{place}: there is no prompts/{name}.md. Write the agent's instructions in it."


def doubts(name: str, template: str, used: Collection[str]) -> Iterator[str]:
    """Yield warnings about likely slips. Names in `used` are known to be intended."""
    if not template.strip():
        yield "is empty, so the model is told nothing in its place."
    names = [prompt.name for prompt in built_in()]
    if name not in names and name not in used:
        for meant in get_close_matches(name.lower(), names, n=1, cutoff=0.8):
            yield f"overrides no built-in prompt. Did you mean {meant!r}?"
