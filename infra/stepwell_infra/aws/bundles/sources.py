"""Selects the files to deploy. Secrets, caches and development tools' files are left out."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import stepwell
import stepwell_functions
from stepwell.errors import ProjectError
from stepwell.project.sections import triggers

_SECRETS = (".env", ".env[._-]*", "*.env", ".envrc", ".aws", ".ssh", ".netrc", ".npmrc", ".pypirc")
_DEVELOPMENT_FILES = (
    ".stepwell",
    ".git",
    ".hg",
    ".svn",
    ".idea",
    ".vscode",
    ".ds_store",
    "*.swp",
    "*~",
    "node_modules",
    "cdk.out",
    "cdk.context.json",
    ".cdk.staging",
    ".venv",
    "*.egg-info",
    ".tox",
    ".nox",
    "__pycache__",
    "*.pyc",
    ".cache",
    ".*_cache",
    ".ipynb_checkpoints",
    ".coverage",
)
# A folder that holds one of these is a virtual environment or a cache, whatever its name.
_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def project_files(root: Path) -> dict[str, Path]:
    """Return the files to deploy by relative path, except the local stand-ins for buckets."""
    files = {file.relative_to(root).as_posix(): file for file in _walk(root, frozenset())}
    return {
        name: file for name, file in files.items() if not name.startswith(f"{triggers.FOLDER}/")
    }


def is_secret(name: str) -> bool:
    return any(fnmatch(name.lower(), pattern) for pattern in _SECRETS)


def platform_files() -> dict[str, Path]:
    packages = [Path(package.__path__[0]) for package in (stepwell, stepwell_functions)]
    return {
        f"{package.name}/{name}": file
        for package in packages
        for name, file in project_files(package).items()
        if not name.startswith("testing/")
    }


def _walk(path: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Yield the files to deploy. Links are followed, since Lambda would lack their targets."""
    if not path.exists() or path.resolve() in above:
        return
    if not os.access(path, os.R_OK):
        raise ProjectError(f"{path} cannot be read. Allow it, or move it out of the project.")
    if path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(filter(_is_shipped, path.iterdir())):
            yield from _walk(child, above | {path.resolve()})


def _is_shipped(path: Path) -> bool:
    names = {path.name.lower(), Path(os.path.realpath(path)).name.lower()}
    if any(
        fnmatch(name, pattern) for name in names for pattern in (*_SECRETS, *_DEVELOPMENT_FILES)
    ):
        return False
    return not any(os.access(path / mark, os.F_OK) for mark in _MARKS)
