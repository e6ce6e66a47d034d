"""Parses `uvx PACKAGE` commands, whose packages a deploy installs because Lambda cannot.

The deploy and the toolbox both use this module, so they agree on where a package is.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from stepwell.errors import ProjectError

# Options that take a value. `--python` is ignored, since the function's Python is used.
_VALUED = {"--from", "--with", "-w", "--python", "-p"}
_IDLE = {"--quiet", "-q", "--isolated", "--no-cache", "-n", "--refresh", "--no-progress"}


@dataclass(frozen=True)
class Uvx:
    requirements: tuple[str, ...]
    script: str
    args: tuple[str, ...]

    @property
    def folder(self) -> Path:
        """Where the packages go, relative to the project. As with uvx, they are isolated."""
        digest = hashlib.sha256("\n".join(self.requirements).encode()).hexdigest()
        return Path(".stepwell", "servers", digest[:16])


def read_uvx(command: str, args: Sequence[str]) -> Uvx | None:
    match [PurePath(command).stem, *args]:
        case ["uvx", *words] | ["uv", "tool", "run", *words]:
            return _read(words)
    return None


def _read(words: list[str]) -> Uvx:
    options = _take_options(words)
    if not words:
        raise ProjectError("uvx is given no package. Name one in args")
    package = next((value for name, value in options if name == "--from"), words[0])
    extras = [value for name, value in options if name in ("--with", "-w")]
    script = re.split(r"[@\[=<>~!]", words[0])[0]
    return Uvx((_requirement(package), *extras), script, tuple(words[1:]))


def _take_options(words: list[str]) -> list[tuple[str, str]]:
    options = []
    while words and words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        if name in _VALUED:
            options.append((name, value if equals or not words else words.pop(0)))
        elif name not in _IDLE and name != "--":
            raise ProjectError(
                f"uvx's option {name} cannot be deployed. Remove it, or put the package in "
                "requirements.txt and make its script the command"
            )
    return options


def _requirement(package: str) -> str:
    return re.sub(r"@(?=v?\d[\w.!+]*$)", "==", package.removesuffix("@latest"))
