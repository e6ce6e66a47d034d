"""Reads and resolves lock files, which pin every package by version and hash.

Layers that share a package must agree on its version.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import stepwell
from stepwell.errors import ProjectError
from stepwell_infra.aws.bundles.cache import cached, digests
from stepwell_infra.aws.bundles.target import Target

_IN_WHEEL = Path(__file__).with_name("requirements")
LOCKS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(stepwell.__file__).parents[1] / "requirements"


def layer_lock(name: str) -> str:
    lock = (LOCKS / f"{name}.txt").read_text()
    return lock if name in ("core", "sandbox") else _without(lock, layer_lock("core"))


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
    # The list may include other lists, and name wheels of the project's own.
    lists = {path: file for path, file in files.items() if path.endswith((".txt", ".in", ".whl"))}
    try:
        return _without(_resolve(f"-r {name}", pins, root, digests(lists), to), ours)
    except ProjectError as error:
        raise ProjectError(
            f"{name} cannot be installed for {to}:\n{error.message}\n"
            "List only what your code imports. Where a version conflicts with one that Stepwell "
            "needs, loosen or remove your pin. Where a package has no wheel, choose a version "
            "that has, or try the other `aws.architecture`."
        ) from None


def server_lock(requirements: Iterable[str], root: Path, to: Target) -> str:
    return _resolve("\n".join(requirements), "", root, None, to)


def _resolve(wanted: str, pins: str, root: Path, contents: object, to: Target) -> str:
    """Resolve requirements. The result is cached, so a new release changes no existing build."""

    def fill(folder: Path) -> None:
        with TemporaryDirectory() as scratch:
            arguments: list[str | Path] = ["compile", "--quiet", "--generate-hashes", "--no-header"]
            arguments += ["--no-annotate", "--emit-index-url", "--emit-find-links"]
            for option, text in (("--constraints", pins), ("--excludes", "stepwell")):
                (file := Path(scratch, option[2:] + ".txt")).write_text(text)
                arguments += [option, file]
            (folder / "lock.txt").write_text(to.pip(*arguments, "-", cwd=root, stdin=wanted))

    return (cached("lock", (wanted, pins, contents, to), fill) / "lock.txt").read_text()


def _without(lock: str, other: str) -> str:
    taken = {_name(entry) for entry in _entries(other)}
    return "".join(f"{entry}\n" for entry in _entries(lock) if _name(entry) not in taken)


def _entries(lock: str) -> list[str]:
    return [line for line in re.sub(r"\s*\\\n\s*", " ", lock).splitlines() if line.strip()]


def _name(entry: str) -> str:
    return re.split(r"[=\[ ]", entry)[0]
