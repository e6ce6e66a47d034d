"""Caches built folders under a hash of their inputs. A folder appears only once it is complete."""

import hashlib
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from platformdirs import user_cache_path

from stepwell.errors import ProjectError

_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"  # https://bford.info/cachedir/


def cached(name: str, inputs: object, fill: Callable[[Path], object]) -> Path:
    """Return the folder that `fill` builds. The repr of `inputs` must cover all that it uses."""
    code = [Path(inspect.getfile(fill)), Path(__file__), Path(__file__).with_name("target.py")]
    recipe = digests({file.name: file for file in code})
    key = hashlib.sha256(repr((inputs, recipe)).encode()).hexdigest()[:20]
    folder = _root() / f"{name}-{key}"
    try:
        if not folder.is_dir():
            _make(folder, fill)
    except OSError as error:
        raise ProjectError(
            f"The {name} bundle could not be built: {error}. "
            "To build in another folder, set STEPWELL_CACHE."
        ) from error
    return folder


def digests(files: Mapping[str, Path]) -> list[tuple[str, str, int]]:
    return [
        (name, hashlib.sha256(file.read_bytes()).hexdigest(), _mode(file))
        for name, file in sorted(files.items())
    ]


def _root() -> Path:
    cache = os.environ.get("STEPWELL_CACHE") or user_cache_path("stepwell", appauthor=False)
    return Path(cache).expanduser().resolve() / "bundles"


def _make(folder: Path, fill: Callable[[Path], object]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    (folder.parent / "CACHEDIR.TAG").write_text(_TAG)
    with FileLock(f"{folder}.lock"), TemporaryDirectory(dir=folder.parent) as scratch:
        if folder.is_dir():  # Another synth made it while this one waited.
            return
        (draft := Path(scratch, "draft")).mkdir()
        fill(draft)
        for path in (draft, *draft.rglob("*")):
            path.chmod(_mode(path))
        draft.rename(folder)


def _mode(path: Path) -> int:
    """Return a mode that everyone can read, since Lambda reads the files as another user."""
    return 0o755 if path.stat().st_mode & 0o100 else 0o644
