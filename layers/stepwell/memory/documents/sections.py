"""The result of reading a document: sections of text, each with its page or heading."""

from dataclasses import dataclass
from typing import Literal

SECTION_CHARACTERS = 20_000  # Longer text under one heading comes in several sections.
MAX_TITLE_CHARACTERS = 200  # Of one heading in a path.

Status = Literal["scanned", "encrypted", "corrupt", "unsupported", "empty"]


@dataclass(frozen=True)
class Section:
    text: str
    page: int | None = None  # From 1.
    heading: str | None = None  # The path of headings, such as "Returns > Damaged goods".


class Unreadable(Exception):
    """A file cannot be read. The message names the file, cause and fix, and is safe to show."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message

    def __reduce__(self) -> tuple[type["Unreadable"], tuple[Status, str]]:
        return Unreadable, (self.status, self.message)  # It is raised in a worker process.


def too_costly(name: str, limit: Exception) -> Unreadable:
    """The error for a file whose reader was stopped at a limit."""
    return Unreadable("unsupported", f"{name} takes {limit} to read. Split it or simplify it.")


class Outline:
    """Tracks the headings above the current position in a document."""

    def __init__(self) -> None:
        self._titles: dict[int, str] = {}

    def enter(self, level: int, title: str) -> None:
        above = {depth: text for depth, text in self._titles.items() if depth < level}
        self._titles = above | {level: " ".join(title.split())[:MAX_TITLE_CHARACTERS]}

    @property
    def path(self) -> str | None:
        return " > ".join(filter(None, self._titles.values())) or None
