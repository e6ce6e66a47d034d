"""Installs a lock's wheels into a layer, and removes what records when or where that was done."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import copyfile, rmtree
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import url2pathname

from stepwell.errors import ProjectError
from stepwell_infra.aws.bundles.cache import cached, digests
from stepwell_infra.aws.bundles.sizes import files_in
from stepwell_infra.aws.bundles.sources import is_secret, project_files
from stepwell_infra.aws.bundles.target import Target, run_uv

_INSTALL = ("--quiet", "--no-deps", "--link-mode", "copy", "--no-compile-bytecode")
_TRACES = (".lock", "*.dist-info/direct_url.json", "*.dist-info/uv_*.json")
_TRACES_RECORDED = re.compile(rb"(?m)^(bin/|[^,]*\.dist-info/(direct_url|uv_\w+)\.json,).*\n")


def layer(
    name: str,
    lock: str,
    root: Path,
    to: Target,
    replacements: Mapping[str, Path] | None = None,
    unwanted: Sequence[str] = (),
    options: Sequence[str] = (),
) -> Path:
    """Return a folder whose `python/` holds the packages. The lock's paths start from `root`.

    `replacements` are files to put in place of the packages' own, by their paths in `python/`.
    `unwanted` are glob patterns of folders to leave out. `options` are for `uv pip install`.
    """
    files = replacements or {}

    def fill(folder: Path) -> None:
        (packages := folder / "python").mkdir()
        _install(name, lock, packages, root, to, options)
        _remove_traces(packages)
        for path, file in files.items():
            copyfile(file, packages / path)
        to.compile(packages, "/opt/python")
        for found in [path for pattern in unwanted for path in packages.glob(pattern)]:
            rmtree(found)

    return cached(name, (lock, digests(files), unwanted, to), fill)


def source_layer(sources: Sequence[str], root: Path, to: Target) -> Path:
    """Build and install packages from their folders or repositories, without their dependencies.

    The build runs on this machine, so only pure Python is accepted.
    """
    folders = {source: source_folder(source, root) for source in sources}
    contents = [
        (it, digests(project_files(folder)) if folder else None) for it, folder in folders.items()
    ]

    def fill(folder: Path) -> None:
        (packages := folder / "python").mkdir()
        for source in folders:
            _build(source, packages, root, to)
        _remove_traces(packages)
        # A build may take in files, such as .env, that are never deployed.
        for _, file in list(files_in(packages)):
            if any(map(is_secret, file.relative_to(packages).parts)):
                file.unlink()
        to.compile(packages, "/opt/python")

    return cached("package", (contents, to), fill)


def source_folder(source: str, root: Path) -> Path | None:
    """Return the folder that a lock's entry names, if it names one."""
    place = source.partition(" @ ")[2] or source
    path = url2pathname(urlsplit(place).path) if place.startswith("file:") else place
    return (root / path).resolve() if (root / path).is_dir() else None


def _build(source: str, packages: Path, root: Path, to: Target) -> None:
    folder = source_folder(source, root)
    shown = "The project's own package" if folder == root.resolve() else source.partition(" ")[0]
    with TemporaryDirectory() as scratch:
        # Without these settings, setuptools leaves its work in the project and ships stale files.
        settings = Path(scratch, "setuptools.cfg")
        settings.write_text(f"[build]\nbuild_base={scratch}\n[egg_info]\negg_base={scratch}\n")
        # uv rebuilds a folder that is named on its command line, whatever it has cached.
        wanted = [str(folder)] if folder else ["-r", "-"]
        done = run_uv(
            *["pip", "install", *_INSTALL, "--python", str(to.interpreter or sys.executable)],
            *["--target", str(packages), *wanted],
            cwd=root,
            stdin=source,
            DIST_EXTRA_CONFIG=str(settings),
        )
    if done.returncode:
        raise ProjectError(f"{shown} could not be built:\n{done.stderr.strip()}")
    if not all("-none-any" in file.read_text() for file in packages.glob("*.dist-info/WHEEL")):
        raise ProjectError(
            f"{shown} has compiled code, which a build here would not make for {to}. Build a "
            "wheel for that platform, and name its file in requirements.txt."
        )


def _install(
    name: str, lock: str, packages: Path, root: Path, to: Target, more: Sequence[str]
) -> None:
    options = [*_INSTALL, *more]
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
