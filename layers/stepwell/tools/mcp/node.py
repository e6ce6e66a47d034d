"""Parses `npx PACKAGE` and `node FILE` commands, for which a deploy installs Node and packages.

The deploy and the toolbox both use this module, so they agree on where the files are.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from stepwell.errors import ProjectError

# The folders in this module are relative to the project. Node itself is `bin/node` in this one.
RUNTIME = Path(".stepwell", "servers", "node")
# The deploy writes this script in an `npx` server's folder. It runs the package's own command.
DEFAULT_COMMAND = "start"

_WITH_VALUE = {"--package", "-p", "--registry", "--node-options", "--loglevel", "--cache"}
_IGNORED = {
    *("--yes", "-y", "--no", "--no-install", "--quiet", "-q", "--silent", "-s", "--verbose"),
    *("--prefer-online", "--prefer-offline", "--offline", "--ignore-existing", "--ignore-scripts"),
    *("--no-fund", "--no-audit", "--no-progress", "--no-update-notifier"),
}
_NODE_OPTIONS_WITH_VALUE = {
    *("--require", "-r", "--import", "--loader", "--experimental-loader", "--conditions", "-C"),
    *("--env-file", "--env-file-if-exists", "--disable-warning"),
}
# A registry's package, with a version, a range or a tag. Paths and URLs do not match.
_PACKAGE = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([\w^~<>=*][\w.+^~<>=*| -]*))?(?<!\.tgz)")


@dataclass(frozen=True)
class Npx:
    packages: tuple[tuple[str, str], ...]  # Each is a name, and a version, range or tag.
    script: str | None  # None stands for the command that the only package provides.
    args: tuple[str, ...] = ()
    registry: str | None = None
    node_options: str | None = None

    @property
    def folder(self) -> Path:
        return _folder(self.packages, self.script is None, self.registry)


@dataclass(frozen=True)
class NodeFile:
    options: tuple[str, ...]
    file: Path
    args: tuple[str, ...]
    package: Path | None  # The nearest folder above the file that has a package.json.

    @property
    def folder(self) -> Path:
        """Where the deploy puts a copy of the package, with its dependencies."""
        return _folder(self.package and self.package.as_posix())

    @property
    def deployed_file(self) -> Path:
        return self.folder / self.file.relative_to(self.package) if self.package else self.file


def without_cmd(command: str, args: Sequence[str]) -> list[str]:
    """Return a command's words, less the `cmd /c` that instructions for Windows put before them."""
    if _program(command) != "cmd" or len(args) < 2 or args[0].lower() != "/c":
        return [command, *args]
    if len(args) > 2:
        return list(args[1:])
    try:
        return shlex.split(args[1]) or [command, *args]
    except ValueError as error:
        raise ProjectError(f"the command after `cmd /c` cannot be read: {error}") from None


def read_node(command: str, args: Sequence[str], *, root: Path, cwd: str) -> Npx | NodeFile | None:
    """Parse a server's command. Return None if it is not `npx`, `npm exec` or `node`."""
    command, *args = without_cmd(command, args)
    match [_program(command), *args]:
        case ["npx", *words]:
            return _read_npx(words)
        case ["npm", "exec" | "x", *words]:
            return _read_npx(_options_first(words))
        case ["node", *words]:
            return _read_file(words, root=root, cwd=cwd)
    return None


def _program(command: str) -> str:
    return re.sub(r"\.(cmd|exe)$", "", PureWindowsPath(command).name.lower())


def _folder(*identity: object) -> Path:
    return RUNTIME.with_name(hashlib.sha256(repr(identity).encode()).hexdigest()[:16])


def _read_npx(words: list[str]) -> Npx:
    options = _take_options(words)
    if not words:
        raise ProjectError("npx is given nothing to run. Name a package in args")
    named = [value for name, value in options if name in ("--package", "-p")]
    return Npx(
        packages=tuple(sorted(map(_package, named or words[:1]))),
        script=words[0] if named else None,
        args=tuple(words[1:]),
        registry=dict(options).get("--registry"),
        node_options=dict(options).get("--node-options"),
    )


def _options_first(words: list[str]) -> list[str]:
    """Reorder the words of `npm exec`, which takes every option before `--` as its own."""
    end = words.index("--") if "--" in words else len(words)
    own, rest = words[:end], words[end + 1 :]
    options: list[str] = []
    positional: list[str] = []
    while own:
        options += [f"{name}={value}" for name, value in _take_options(own)]
        positional += own[:1]
        del own[:1]
    return [*options, "--", *positional, *rest]


def _take_options(words: list[str]) -> list[tuple[str, str]]:
    """Remove the options at the start of `words`, and return those that have a value."""
    options = []
    while words and words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        if name == "--":
            break
        if name in _WITH_VALUE:
            options.append((name, value if equals or not words else words.pop(0)))
        elif name not in _IGNORED:
            raise ProjectError(
                f"npm's option {name} cannot be deployed. Write `npx -y PACKAGE`, and put the "
                "server's own options after the package"
            )
    return options


def _package(word: str) -> tuple[str, str]:
    if "${" in word:
        raise ProjectError("its package is installed at deploy. Name it without ${…}")
    match = _PACKAGE.fullmatch(word)
    if not match:
        raise ProjectError(
            "only a registry's package can be deployed, as NAME or NAME@VERSION. To run other "
            "code, put it in the project and use `node FILE`"
        )
    return match[1], match[2] or "latest"


def _read_file(words: list[str], *, root: Path, cwd: str) -> NodeFile:
    options = []
    while words and words[0].startswith("-"):
        options.append(words.pop(0))
        if options[-1] in _NODE_OPTIONS_WITH_VALUE and words:
            options.append(words.pop(0))
    if not words:
        raise ProjectError("node is given no file. Name one of the project's in args")
    file = Path(os.path.normpath(Path(cwd, words[0])))
    if file.is_absolute() or ".." in file.parts:
        raise ProjectError("node's file must be a relative path inside the project")
    # The project's own node_modules is not deployed, so it must not decide which package this is.
    above = (folder for folder in file.parents if "node_modules" not in folder.parts)
    packages = (folder for folder in above if (root / folder / "package.json").is_file())
    return NodeFile(
        options=tuple(options), file=file, args=tuple(words[1:]), package=next(packages, None)
    )
