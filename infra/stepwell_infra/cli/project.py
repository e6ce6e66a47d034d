"""Finds the project's folder, makes it the current folder, and loads its .env."""

import os
from io import StringIO
from pathlib import Path

from stepwell.errors import ProjectError
from stepwell.redaction import remember_variables

DATA = Path(".stepwell")

_from_file: set[str] = set()


def enter_project() -> Path:
    """Change to the nearest project at or above the current folder, and load its .env.

    Return the project's root, or the current folder if there is no project.
    """
    here = Path.cwd()
    root = find_project(here) or here
    os.chdir(root)
    load_env(root)
    return root


def find_project(folder: Path) -> Path | None:
    return next(filter(_is_project, [folder, *folder.parents]), None)


def load_env(root: Path) -> None:
    """Load .env, replacing what an earlier call loaded. Variables that were already set win."""
    from dotenv import dotenv_values, load_dotenv

    text = _env_text(root / ".env")
    while _from_file:
        os.environ.pop(_from_file.pop(), None)
    real = set(os.environ)
    load_dotenv(stream=StringIO(text))
    _from_file.update(os.environ.keys() - real)
    in_file = dotenv_values(stream=StringIO(text))
    remember_variables(in_file)
    remember_variables({name: os.environ.get(name) for name in in_file})


def setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _is_project(folder: Path) -> bool:
    files = [*folder.glob("stepwell.*"), *folder.glob("agents/*")]
    return any(file.suffix.lower() in (".yaml", ".yml") for file in files)


def _env_text(file: Path) -> str:
    from dotenv.parser import parse_stream

    try:
        text = file.read_text(encoding="utf-8-sig") if file.is_file() else ""
    except UnicodeDecodeError:
        raise ProjectError(".env: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ProjectError(f".env: can't be read: {error.strerror}.") from None
    for binding in parse_stream(StringIO(text)):
        source, line = binding.original
        if binding.error or "\0" in source:
            # The parser's line number is that of the blank lines before the binding.
            line += source.removesuffix(source.lstrip()).count("\n")
            raise ProjectError(f".env: line {line} is not NAME=VALUE. Check its quotes and spaces.")
        try:
            os.fsencode(f"{binding.key}={binding.value}")
        except UnicodeEncodeError as error:
            raise ProjectError(
                f".env: {binding.key} has a character that this locale's encoding, "
                f"{error.encoding}, lacks. Set PYTHONUTF8=1, or use a UTF-8 locale."
            ) from None
    return text
