"""Quotas, the dollar limits that many runs share.

A tenant or a user may have a quota for each day or month. A named budget is a quota that is never
renewed, and is shared by the runs that were started with its name. `sql/dollars.sql` enforces all
of them, and calls them purses.
"""

from dataclasses import dataclass

from stepwell.errors import LimitExceeded, RunError
from stepwell.store.database import Scope


@dataclass(frozen=True)
class Shortfall:
    """The quota that refused a reservation, as the SQL function `shortfall` describes it."""

    holder: str  # `tenant`, `user` or `budget`.
    period: str | None  # `day` or `month`, or None for a named budget.
    usd: float  # The size of the quota.
    spent: float
    resets_in: float | None  # Seconds until the period ends.
    wanted: float = 0  # The dollars that were refused.

    @property
    def unspent(self) -> float:
        """The dollars not yet spent. Only other reservations can block a call this cheap."""
        return self.usd - self.spent

    @property
    def is_mostly_spent(self) -> bool:
        """Whether half is spent. If not, the refused call was costly and others may fit."""
        return self.spent >= self.usd / 2

    def error(self) -> RunError:
        spent = f"has spent ${self.spent:.4f} of its ${self.usd:g}"
        risk = "and another model call could take it past that"
        if self.period is None:
            return RunError(f"The shared budget {spent}, {risk}.", code="shared_budget_spent")
        return QuotaExceeded(
            f"This {self.holder} {spent} for the {self.period} (UTC), {risk}. "
            f"Wait, or raise limits.{self.holder}.usd_per_{self.period}.",
            self,
        )


class QuotaExceeded(LimitExceeded):
    """A tenant's or a user's quota has too little left for another call."""

    code = "quota_exceeded"

    def __init__(self, message: str, shortfall: Shortfall) -> None:
        super().__init__(message)
        self.shortfall = shortfall


def lowest(*limits: float | None) -> float | None:
    """Return the lowest of the limits that are set, or None if none is."""
    return min((usd for usd in limits if usd is not None), default=None)


async def set_budget(scope: Scope, name: str, usd: float) -> None:
    """Create a named budget, or change its size. What it has spent stays spent."""
    await scope.rows(
        """INSERT INTO budgets (name, usd) VALUES (%s, %s)
           ON CONFLICT (tenant, name) DO UPDATE SET usd = excluded.usd""",
        name,
        usd,
    )
