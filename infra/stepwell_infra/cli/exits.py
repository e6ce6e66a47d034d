"""Ends a command with an exit code for scripts and a message for people, never a traceback."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import NoReturn

from stepwell.errors import ProjectError, RequestError, StepwellError
from stepwell_infra.cli import terminal
from stepwell_infra.cli.project import DATA


class Exit(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    USAGE = 2
    WAITING = 3
    CANCELLED = 130

    @classmethod
    def of(cls, status: str) -> "Exit":
        """Return the exit code for a run's status. Any unfinished status counts as waiting."""
        return cls.__members__.get(status.upper(), cls.WAITING)


@contextmanager
def explained() -> Iterator[None]:
    """Turn exceptions into a message and an exit code, and send libraries' logs to a file."""
    log = _Log()
    logging.basicConfig(handlers=[log], format="%(asctime)s %(name)s %(message)s")
    logging.captureWarnings(True)
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(Exit.CANCELLED)
    except (ProjectError, RequestError) as error:
        _end(Exit.USAGE, error.message)
    except StepwellError as error:
        _end(Exit.FAILED, error.message)
    except Exception as error:
        logging.exception("The command failed")
        where = f" Details are in {log.file}." if log.file else ""
        _end(Exit.FAILED, summary(error) + where)


def summary(error: Exception) -> str:
    return terminal.one_line(f"Unexpected {type(error).__name__}: {error}").rstrip(".") + "."


def _end(code: Exit, message: str) -> NoReturn:
    terminal.error(message)
    sys.exit(code)


class _Log(logging.Handler):
    """A log handler that picks its file at the first record, after the project has been entered."""

    file: Path | None = None

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self.file = self.file or _log_file()
            with self.file.open("a", encoding="utf-8", errors="replace") as file:
                print(self.format(record), file=file)


def _log_file() -> Path:
    folder = DATA.resolve() if DATA.is_dir() else Path(tempfile.mkdtemp(prefix="stepwell-"))
    return folder / "cli.log"
