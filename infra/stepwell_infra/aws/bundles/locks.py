"""Reads and resolves lock files, which pin every package by version and hash.

Layers that share a package must agree on its version.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

import stepwell
from stepwell.errors import ProjectError
from stepwell_infra.aws.bundles.cache import cached, digests
from stepwell_infra.aws.bundles.target import Target

_IN_WHEEL = Path(__file__).with_name("requirements")
LOCKS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(stepwell.__file__).parents[1] / "requirements"
MCP = ("mcp", "mcp-types")


def layer_lock(name: str) -> str:
    lock = (LOCKS / f"{name}.txt").read_text()
    return lock if name in ("core", "sandbox") else without(lock, layer_lock("core"))


def project_lock(
    root: Path, files: Mapping[str, Path], name: str, beside: Iterable[Sequence[str]], to: Target
) -> str:
    """Lock the project's requirements file `name`, leaving out what the layers provide.

    `beside` lists the layers of each function that gets the result. Their versions constrain it.
    """
    stacks = [set(layers) for layers in beside]
    ours = "".join(map(layer_lock, sorted(stacks[0].intersection(*stacks))))
    met = "".join(map(layer_lock, sorted(stacks[0].union(*stacks))))
    pins = "".join(f"{entry.partition(' --hash')[0]}\n" for entry in _entries(met))
    if "mcp" in versions(ours):
        pins = with_older_mcp(pins)
    contents = digests(requirement_files(files))
    try:
        lock = resolve(f"-r {name}", root=root, to=to, contents=contents, constraints=pins)
    except ProjectError as error:
        raise ProjectError(
            f"{name} cannot be installed for {to}:\n{error.message}\n"
            "List only what your code imports. Where a version conflicts with one that Stepwell "
            "needs, loosen or remove your pin. Where a package has no wheel, choose a version "
            "that has, or try the other `aws.architecture`."
        ) from None
    return without(lock, ours)


def server_lock(requirements: Iterable[str], root: Path, to: Target) -> str:
    return resolve("\n".join(requirements), root=root, to=to)


def requirement_files(files: Mapping[str, Path]) -> dict[str, Path]:
    """Select the files that a resolution may read: lists, uv's settings and wheels."""
    endings = (".txt", ".in", ".whl", "pyproject.toml", "uv.toml")
    return {path: file for path, file in files.items() if path.endswith(endings)}


def with_older_mcp(constraints: str) -> str:
    """Let packages ask for an earlier `mcp` of the same major version. They still get Stepwell's.

    Frameworks cap `mcp` at the last release that they have tried. Holding them to the cap would
    refuse them, or choose an old release of the framework from before it had one.
    """
    ours = versions(layer_lock("mcp"))
    relaxed = [line for line in constraints.splitlines() if _name(line) not in MCP]
    relaxed += [f"{name}>={ours[name].partition('.')[0]},<={ours[name]}" for name in MCP]
    return "".join(f"{line}\n" for line in relaxed)


def resolve(
    wanted: str,
    *,
    root: Path,
    to: Target,
    contents: object = None,
    constraints: str = "",
    overrides: str = "",
    preferred: str = "",
    arguments: Sequence[str] = (),
) -> str:
    """Resolve requirements. The result is cached, so a new release changes no existing build.

    `contents` stands for the files that uv will read. The lock `preferred` keeps its versions and
    hashes wherever they fit.
    """
    lists = {"constraints": constraints, "overrides": overrides, "excludes": "stepwell"}

    def fill(folder: Path) -> None:
        with TemporaryDirectory() as scratch:
            output = Path(scratch, "lock.txt")
            output.write_text(preferred, encoding="utf-8")
            command: list[str | Path] = ["compile", "--quiet", "--generate-hashes", "--no-header"]
            command += ["--no-annotate", "--emit-index-url", "--emit-find-links", "-o", output]
            for option, text in lists.items():
                file = Path(scratch, f"{option}.txt")
                file.write_text(text, encoding="utf-8")
                command += [f"--{option}", file]
            to.pip(*command, *arguments, "-", cwd=root, stdin=wanted)
            copyfile(output, folder / "lock.txt")

    inputs = (wanted, lists, preferred, arguments, contents, to)
    return (cached("lock", inputs, fill) / "lock.txt").read_text(encoding="utf-8")


def versions(lock: str) -> dict[str, str]:
    found = (re.match(r"([\w.-]+)==([^\s;]+)", entry) for entry in _entries(lock))
    return {match[1]: match[2] for match in found if match}


def separate_sources(lock: str) -> tuple[str, list[str]]:
    """Return the lock of the wheels, and the folders and repositories that must be built."""
    wheels, sources = "", []
    for entry in _entries(lock):
        requirement = entry.partition(" --hash")[0]
        if entry.startswith("--") or versions(entry) or re.search(r"\.whl(#|$)", requirement):
            wheels += f"{entry}\n"
        else:
            sources.append(entry.removeprefix("-e "))
    return wheels, sources


def without(lock: str, other: str) -> str:
    taken = {_name(entry) for entry in _entries(other)}
    return "".join(f"{entry}\n" for entry in _entries(lock) if _name(entry) not in taken)


def _entries(lock: str) -> list[str]:
    return [line for line in re.sub(r"\s*\\\n\s*", " ", lock).splitlines() if line.strip()]


def _name(entry: str) -> str:
    return re.split(r"[=<>~!\[ ]", entry)[0]
