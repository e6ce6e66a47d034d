"""Watches an agent's code, during a crash test, for what the journal can't cover.

That is a tool which changes a global or a closure's variable, since a replay skips the tool, and
code that acts outside any tool, since a replay repeats it.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType, FunctionType
from typing import Any

from stepwell.frameworks.adapter import current_run
from stepwell.frameworks.loading import Code
from stepwell.frameworks.requests import CURRENT_TOOL
from stepwell.frameworks.session import Session
from stepwell.frameworks.state import Snapshot, can_pickle

_ACTS = {
    "open": "writes a file",
    "os.remove": "deletes a file",
    "os.rename": "renames a file",
    "os.system": "starts a process",
    "subprocess.Popen": "starts a process",
    "socket.connect": "uses the network",
    "stepwell.http": "uses the network",
    "sqlite3.connect": "opens a database",
}
_watching: list[tuple["Audit", Session]] = []


class Audit:
    """Collects the findings of one request. It does nothing unless `is_on`."""

    def __init__(self, code: Code, *, is_on: bool) -> None:
        self._code = code
        self._is_on = is_on
        self.findings: list[str] = []

    @contextmanager
    def watching(self, session: Session, *, is_call: bool) -> Iterator[None]:
        if not self._is_on:
            yield
            return
        _install_hook()
        variables = Snapshot(self._variables(), self._code.owns) if is_call else None
        _watching.append((self, session))
        try:
            yield
        finally:
            _watching.clear()
        for change in variables.changes() if variables else ():
            # What can't be pickled is taken for a client, which a replay will make again.
            if can_pickle(change.added) and ".__" not in str(change):
                name = str(change).removesuffix(".cell_contents")
                self.findings.append(
                    f"A tool changed {name}, which is outside the agent's deps. A replay skips "
                    "the tool, and so loses that change."
                )

    def note(self, act: str, frame: FrameType | None) -> None:
        """Record an act, if the project's own code led to it other than by an import."""
        while frame:
            module = frame.f_globals.get("__name__", "")
            if module.startswith(("importlib", "_frozen_importlib", "logging")):
                return
            if self._code.owns(module):
                self.findings.append(
                    f"{module}.{frame.f_code.co_name} {act} outside any tool. Every replay does "
                    "that again."
                )
                return
            frame = frame.f_back

    def _variables(self) -> dict[str, Any]:
        modules = self._code.modules()
        variables: dict[str, Any] = {name: vars(it) for name, it in modules.items()}
        for value in gc.get_objects():
            if type(value) is FunctionType and value.__closure__ and value.__module__ in modules:
                cells = zip(value.__code__.co_freevars, value.__closure__, strict=True)
                variables[f"{value.__name__}#{len(variables)}"] = dict(cells)
        return variables


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _ACTS or not _watching:
        return
    audit, session = _watching[0]
    if current_run() is not session or not session.has_started or CURRENT_TOOL.get():
        return
    if event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
        audit.note(_ACTS[event], sys._getframe(1))
