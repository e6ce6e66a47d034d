"""What each member agent of a run has used, so that the member's own limits can be kept.

A member is any agent that works in a run which began with another agent. The totals are stored in
`runs.agent_usage`, under keys such as `usd:researcher`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

# Other model calls are counted from the journal, but an abandoned one has no entry there.
Measure = Literal["usd", "seconds", "abandoned_calls"]
WHOLE_RUN = ""  # This stands in for an agent's name in the totals of the whole run.


class AgentUsage:
    """The totals of each member agent, and the part of them that is not yet committed."""

    def __init__(self, stored: Mapping[str, float]) -> None:
        self._totals = dict(stored)
        self._unsaved: dict[str, float] = defaultdict(float)

    def of(self, measure: Measure, agent: str) -> float:
        return self._totals.get(f"{measure}:{agent}", 0)

    def add(self, measure: Measure, members: Iterable[str], amount: float) -> None:
        """Add the amount to each of these members, and once to the whole run."""
        for agent in (WHOLE_RUN, *members):
            key = f"{measure}:{agent}"
            self._totals[key] = self._totals.get(key, 0) + amount
            self._unsaved[key] += amount

    def catch_up(self, measure: Measure, members: Iterable[str], run_total: float) -> None:
        """Give the members that are at work whatever the run has used since its last step.

        That is the time that tools took, and the dollars that were charged for a step that died.
        """
        is_first_step = f"{measure}:{WHOLE_RUN}" not in self._totals
        self.add(measure, () if is_first_step else members, run_total - self.of(measure, WHOLE_RUN))

    def take_unsaved(self) -> dict[str, float]:
        """Return the amounts that the next commit must add to the stored totals."""
        unsaved, self._unsaved = self._unsaved, defaultdict(float)
        return {key: round(amount, 12) for key, amount in unsaved.items()}
