"""Installs a lock's wheels into a layer, and removes what records when or where that was done."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import copyfile, rmtree

from stepwell.errors import ProjectError
from stepwell_infra.aws.bundles.cache import cached, digests
from stepwell_infra.aws.bundles.target import Target

_TRACES = (".lock", "*.dist-info/direct_url.json", "*.dist-info/uv_*.json")
_TRACES_RECORDED = re.compile(rb"(?m)^(bin/|[^,]*\.dist-info/(direct_url|uv_\w+)\.json,).*\n")


def layer(
    name: str,
    lock: str,
    root: Path,
    to: Target,
    replacements: Mapping[str, Path] | None = None,
    unwanted: Sequence[str] = (),
) -> Path:
    """Return a folder whose `python/` holds the packages. The lock's paths start from `root`.

    `replacements` are files to put in place of the packages' own, by their paths in `python/`.
    `unwanted` are glob patterns of folders to leave out.
    """
    files = replacements or {}

    def fill(folder: Path) -> None:
        (packages := folder / "python").mkdir()
        _install(name, lock, packages, root, to)
        _remove_traces(packages)
        for path, file in files.items():
            copyfile(file, packages / path)
        to.compile(packages, "/opt/python")
        for found in [path for pattern in unwanted for path in packages.glob(pattern)]:
            rmtree(found)

    return cached(name, (lock, digests(files), unwanted, to), fill)


def _install(name: str, lock: str, packages: Path, root: Path, to: Target) -> None:
    options = ["--quiet", "--no-deps", "--link-mode", "copy", "--no-compile-bytecode"]
    try:
        to.pip("install", *options, "--target", packages, "-r", "-", cwd=root, stdin=lock)
    except ProjectError as error:
        problem = f"The {name} packages could not be installed for {to}"
        raise ProjectError(f"{problem}:\n{error.message}") from None


def _remove_traces(packages: Path) -> None:
    """Remove installation records, and scripts, which name this machine's Python.

    The toolbox runs the scripts' entry points instead.
    """
    scripts = [file for file in packages.glob("bin/*") if file.is_file() and not _is_binary(file)]
    for file in (*scripts, *(file for pattern in _TRACES for file in packages.glob(pattern))):
        file.unlink()
    for record in packages.glob("*.dist-info/RECORD"):
        record.write_bytes(_TRACES_RECORDED.sub(b"", record.read_bytes()))


def _is_binary(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(4) == b"\x7fELF"
