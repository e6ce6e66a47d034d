"""Saves a run's files to disk. A model may have chosen their names, so no name is trusted."""

import re
import unicodedata
from pathlib import Path

from stepwell.errors import StepwellError
from stepwell.files import safe_name, unused_name

_FORBIDDEN_ON_WINDOWS = '<>:"|?*'
# Windows treats these names as devices, whatever follows the first dot.
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)", re.IGNORECASE)


def local_name(name: str) -> str:
    """Return a file name that has no folder, is not hidden, and is valid on every system."""
    plain = "".join("_" if _is_unsafe(character) else character for character in name)
    # A shell would take a name that starts with a hyphen for an option.
    short = safe_name(plain.lstrip(" .-")).rstrip(" .")
    return f"_{short}" if _DEVICE.match(short) else short


def save(folder: Path, *, name: str, data: bytes) -> Path:
    """Write a file into `folder` without replacing anything, and return its path.

    If the name is taken, a number is added to it, as in `chart (2).png`. If the file that has the
    name already has this content, its path is returned instead.
    """
    name = local_name(name)
    folder = folder.expanduser()
    path = folder / name
    taken: set[str] = set()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while not (_holds(path, data) or _create(path, data)):
            taken.add(path.name)
            path = folder / unused_name(name, taken)
    except OSError as error:
        problem = f"{path.name} can't be saved in {folder}: {error.strerror}."
        raise StepwellError(problem, code="file_not_saved") from None
    return path


def _is_unsafe(character: str) -> bool:
    """Whether Windows forbids the character, or it is invisible and could disguise the name."""
    is_invisible = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
    return is_invisible or character in _FORBIDDEN_ON_WINDOWS


def _holds(path: Path, data: bytes) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    return path.stat().st_size == len(data) and path.read_bytes() == data


def _create(path: Path, data: bytes) -> bool:
    """Write a new file, or return False if the path is taken. A partial file is removed."""
    if path.is_dir():  # Windows reports a folder as a lack of permission.
        return False
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(data)
    except OSError:
        path.unlink()
        raise
    return True
