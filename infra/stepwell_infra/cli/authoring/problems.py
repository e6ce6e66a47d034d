"""Parses a message about a project's file, and finds the line of the key that it names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

Level = Literal["error", "warning"]

_MESSAGE = re.compile(r"(?P<file>[^:,]+)(, line (?P<line>\d+)|, (?P<case>[^:]+))?: (?P<text>.*)")


@dataclass(frozen=True)
class Problem:
    level: Level
    file: str | None
    line: int | None
    message: str

    def __str__(self) -> str:
        """Format the problem as compilers do, so that editors and terminals link to its line."""
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(filter(None, [place, self.level, self.message]))


def located(root: Path, level: Level, message: str) -> Problem:
    found = _MESSAGE.fullmatch(message)
    if not found or not (root / found["file"]).exists():
        return Problem(level, None, None, message)
    file, text, case = found["file"], found["text"], found["case"]
    if found["line"]:
        return Problem(level, file, int(found["line"]), text)
    node = _composed(root / file)
    if case:
        node, text = _case(node, case), f"{case}: {text}"
    line = _line(node, found["text"]) or (node.start_mark.line + 1 if case and node else None)
    return Problem(level, file, line, text)


def _composed(file: Path) -> yaml.Node | None:
    try:
        is_yaml = file.suffix.lower() in (".yaml", ".yml")
        return yaml.compose(file.read_bytes(), yaml.SafeLoader) if is_yaml else None
    except (OSError, RecursionError, yaml.YAMLError):
        return None


def _case(document: yaml.Node | None, name: str) -> yaml.Node | None:
    """Find an evaluation case's node by its name, or by its number if it has no name."""
    cases = _entries(document).get("cases", (None, document))[1]
    for index, (_, case) in _entries(
        cases if isinstance(cases, yaml.SequenceNode) else None
    ).items():
        named = _entries(case).get("name")
        if name == (named[1].value if named else f"case {int(index) + 1}"):
            return case
    return None


def _line(node: yaml.Node | None, text: str) -> int | None:
    """Return the line of the deepest key on the message's path that the file contains.

    If that key holds a list, return the line of the item that the message quotes.
    """
    path, _, said = text.partition(": ")
    place = None
    for key in re.findall(r"[^.\[\]]+", path):
        if key not in (entries := _entries(node)):
            break
        place, node = entries[key]
    if place and isinstance(node, yaml.SequenceNode):
        quoted = (it for it in node.value if repr(it.value) in said.partition(". ")[0])
        place = next(quoted, place)
    return place.start_mark.line + 1 if place else None


def _entries(node: yaml.Node | None) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """Map each key or index of a node to the node where its entry starts, and to its value."""
    if isinstance(node, yaml.SequenceNode):
        return {str(index): (item, item) for index, item in enumerate(node.value)}
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {str(key.value): (key, value) for key, value in pairs}
