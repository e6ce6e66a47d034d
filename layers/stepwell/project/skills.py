"""Reads Agent Skills (agentskills.io). A skill consists only of the files inside its folder.

Skills are written for many products, so only the front matter that Stepwell uses is parsed. A skill
that departs from the specification in an unambiguous way loads with a warning.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stepwell.errors import ProjectError
from stepwell.text import clean

FILE = "SKILL.md"
READ_SKILL = "read_skill"  # The built-in tool that comes with an agent's skills.
MAX_FILE_BYTES = 1_000_000
_MAX_NAME = 64
_MAX_DESCRIPTION = 1024
_LITTER = ("__pycache__", "node_modules")
_FRONT_MATTER = re.compile(r"\s*---[^\S\n]*\n(.*?)^---[^\S\n]*$(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    description: str
    body: str
    files: dict[str, Path]  # Every file except SKILL.md, by its path inside the folder.
    warnings: list[str]

    def contents(self) -> dict[str, str | None]:
        """Return each file's text, or None for a file that is binary or too large."""
        return {FILE: self.body} | {name: _text_of(file) for name, file in self.files.items()}


def read_skills(root: Path) -> dict[str, Skill]:
    """Return the project's skills, keyed by folder name."""
    try:
        folders = [path for path in sorted(root.glob("skills/*")) if _counts(path)]
        return {folder.name: _skill(folder) for folder in folders if folder.is_dir()}
    except OSError as error:
        file = os.path.relpath(error.filename, root)
        raise ProjectError(f"{file}: cannot be read: {error.strerror}.") from None


def _skill(folder: Path) -> Skill:
    files = {clean(path.relative_to(folder).as_posix()): path for path in _walk(folder, folder)}
    own = min((name for name in files if name.lower() == FILE.lower()), default=None)
    if own is None:
        raise ProjectError(f"skills/{folder.name}/: has no {FILE}. Add one, or move the folder.")
    file = f"skills/{folder.name}/{own}"
    front, body = _split(files.pop(own), file)
    if not (description := _field(front, "description", file)):
        raise ProjectError(f"{file}: description: is required. Say when to use this skill.")
    bends = _bends(folder.name, _field(front, "name", file), description)
    return Skill(description, body.strip(), files, [f"{file}: {bend}" for bend in bends])


def _walk(skill: Path, folder: Path) -> Iterator[Path]:
    for path in filter(_counts, sorted(folder.iterdir())):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(skill.resolve()):
            file = path.relative_to(skill.parents[1]).as_posix()
            raise ProjectError(f"{file}: links outside its skill's folder. Copy the file in.")
        if path.is_file():
            path.open("rb").close()  # Report an unreadable file now, while the project loads.
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from _walk(skill, path)


def _counts(path: Path) -> bool:
    return not (path.name.startswith(".") or path.name.endswith(".env") or path.name in _LITTER)


def _split(path: Path, file: str) -> tuple[str, str]:
    if (text := _text_of(path)) is None:
        raise ProjectError(f"{file}: is not UTF-8 text, holds a NUL, or is over 1 MB.")
    if not (parts := _FRONT_MATTER.match(text)):
        raise ProjectError(f"{file}: should open with name and description, between lines of ---.")
    return parts[1], parts[2]


def _text_of(path: Path) -> str | None:
    if path.stat().st_size > MAX_FILE_BYTES:
        return None
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        return None
    return None if "\x00" in text else text


def _field(front: str, key: str, file: str) -> str:
    """Read one field of the front matter.

    Unquoted text is taken literally, because YAML would refuse a `: ` in it and cut it at ` #`.
    """
    values = re.findall(rf"""^["']?{key}["']?[^\S\n]*:(.*(?:\n(?:[^\S\n].*)?$)*)""", front, re.M)
    if len(values) > 1:
        raise ProjectError(f"{file}: {key}: appears twice. Keep one.")
    value = "".join(values).strip()
    if value.startswith(('"', "'", "|", ">")):
        import yaml

        try:
            value = yaml.load(f"key: {value}", yaml.BaseLoader)["key"]
        except yaml.YAMLError:
            advice = "Check its quotes and its indentation."
            raise ProjectError(f"{file}: {key}: is not valid YAML. {advice}") from None
    return " ".join(value.split())


def _bends(folder: str, name: str, description: str) -> Iterator[str]:
    """Yield a warning for each departure from the specification."""
    if name.partition(" #")[0] != folder:
        yield f"name: should be {folder!r}, like its folder. The folder's name is used."
    is_plain = folder == folder.lower() and all(word.isalnum() for word in folder.split("-"))
    if not is_plain or len(folder) > _MAX_NAME:
        yield f"name: should be up to {_MAX_NAME} lower-case letters, digits and single hyphens."
    if len(description) > _MAX_DESCRIPTION:
        yield (
            f"description: has {len(description)} characters, and the specification allows "
            f"{_MAX_DESCRIPTION}. Shorten it: the model reads it at every call."
        )
