"""The mutable state of one run of an agent: its deps, and whatever its adapter tracks.

A tool's changes are undone as soon as they have been recorded, and are made again when its result
is delivered. So the worker that ran the tool is in the same state as any other, whether or not that
result ever reaches the journal.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from stepwell.errors import RunError
from stepwell.frameworks.loading import Code
from stepwell.frameworks.state import Change, Snapshot, apply, can_pickle


class Tracker:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._roots: dict[str, Any] = {}
        self._scopes: dict[str, str] = {}  # The scope that each root lasts for.
        self._opened: dict[str, Any] = {}
        self._counts: Counter[str] = Counter()
        self._globals: Snapshot | None = None

    def add_deps(self, deps: object) -> None:
        self._roots["deps"], self._scopes["deps"] = deps, ""

    def add(self, state: object, *, scope: str) -> None:
        if not any(state is root for root in self._roots.values()):
            self._counts[scope] += 1
            name = f"state{scope}{self._counts[scope]}"
            self._roots[name] = self._opened[name] = state
            self._scopes[name] = scope

    def leave(self, scope: str) -> None:
        """Forget what was tracked inside a tool that has ended."""
        for name in [name for name, it in self._scopes.items() if it.startswith(scope)]:
            del self._roots[name], self._scopes[name], self._opened[name]

    def snapshot(self, scope: str) -> Snapshot:
        """Take a snapshot of what a tool in this scope can reach."""
        roots = {
            name: it
            for name, it in list(self._roots.items())
            if scope.startswith(self._scopes[name])
        }
        return Snapshot(roots, self._code.owns, list(self._opened.values()))

    def take_changes(self, before: Snapshot, *, tool: str) -> str | None:
        """Undo what a tool has changed since `before`, and return those changes as a pickle."""
        changes = before.changes()
        before.undo(changes)
        for change in changes:
            if self._shared().holds(before.at(change.path)):
                raise RunError(
                    f"{tool} changed {change}, which is a global that every run shares. Make that "
                    "object in the function that `code` names, so that each run has its own.",
                    code="code_refused",
                )
        try:
            return before.dump(changes) if changes else None
        except Exception as error:
            culprit = next((it for it in changes if not can_pickle(it.added)), changes[0])
            raise RunError(
                f"{tool} put a value in {culprit} that can't be pickled, and so can't be "
                f"journaled ({error}). Store plain data, or begin the attribute's name with _.",
                code="code_refused",
            ) from None

    def redo(self, results: Sequence[tuple[str, str, str]]) -> None:
        """Make the changes of calls that ran side by side. Each is a scope, a tool and a pickle."""
        loaded: list[tuple[int, Any, Change]] = []
        for index, (scope, _, pickle) in enumerate(results):
            state = self.snapshot(scope)
            loaded += [(index, state.at(it.path), it) for it in state.load(pickle)]
        for (one, _, change), (other, _, rival) in combinations(loaded if results[1:] else [], 2):
            if one != other and change.conflicts_with(rival):
                raise RunError(
                    f"{results[one][1]} and {results[other][1]} both changed {change} at the same "
                    "time, so one update would be lost. Have them reach it through the "
                    "framework's context, which makes their calls run one at a time.",
                    code="state_conflict",
                )
        for _, container, change in loaded:
            apply(container, change)

    def _shared(self) -> Snapshot:
        self._globals = self._globals or Snapshot(module_globals(self._code), self._code.owns)
        return self._globals


def module_globals(code: Code) -> dict[str, Any]:
    return {
        f"{module_name}.{name}": value
        for module_name, module in code.modules().items()
        for name, value in list(vars(module).items())
        if not name.startswith("__")
    }
