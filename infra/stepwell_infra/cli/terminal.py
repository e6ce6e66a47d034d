"""Writes to the terminal. Text is never interpreted as markup, and control codes are escaped."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LINE_LENGTH = 200


def inert(text: str) -> str:
    return _CONTROLS.sub(lambda found: _escaped(found[0]), text.replace("\r", ""))


def one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LINE_LENGTH else line[: _LINE_LENGTH - 1] + "…"


def exact_json(value: Any, indent: int | None = None) -> str:
    """Format JSON, escaping characters that are invisible or that reorder other characters."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return "".join(c if c.isprintable() or c == "\n" else _escaped(c) for c in text)


def write(text: str) -> None:
    """Write to stdout, which is reserved for the command's result."""
    print(inert(text), end="", flush=True)


def write_line(text: str, style: str = "", width: int | None = None) -> None:
    """Write one line to stdout, styled if stdout is a terminal and truncated to `width`."""
    from rich.text import Text

    line = Text(inert(text), style)
    if width:
        line.truncate(width, overflow="ellipsis")
    _console(stderr=False).print(line)


def note(text: str, style: str = "dim") -> None:
    _console().print(inert(text), style=style)


def warn(text: str) -> None:
    note(text, "yellow")


def error(text: str) -> None:
    note(text, "red")


def spinner(text: str) -> AbstractContextManager[object]:
    return _console().status(text) if sys.stderr.isatty() else nullcontext()


@contextmanager
def bar(title: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console, hidden = Console(stderr=True), not sys.stderr.isatty()
    progress = Progress(*columns, console=console, transient=True)
    task = progress.add_task(title, total=None)
    with nullcontext() if hidden else progress:
        yield lambda done, total: progress.update(task, completed=done, total=total)


def is_attended() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _escaped(character: str) -> str:
    return "\\u007f" if character == "\x7f" else json.dumps(character)[1:-1]


@cache
def _console(*, stderr: bool = True) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
