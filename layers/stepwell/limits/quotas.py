"""A purse is a dollar limit that runs share: a tenant's or a user's, or a named budget."""

from dataclasses import dataclass

from stepwell.errors import LimitExceeded, RunError
from stepwell.store.database import Scope


@dataclass(frozen=True)
class Shortfall:
    """The purse that refused a reservation."""

    holder: str
    period: str | None
    usd: float
    spent: float
    resets_in: float | None
    wanted: float = 0

    @property
    def unspent(self) -> float:
        """A call that costs no more than this is blocked only by other reservations."""
        return self.usd - self.spent

    @property
    def is_mostly_spent(self) -> bool:
        """If not, the call is an unusually dear one, and others may well fit."""
        return self.spent >= self.usd / 2

    def error(self) -> RunError:
        told = f"has spent ${self.spent:.4f} of its ${self.usd:g}"
        risk = "and another model call could take it past that"
        if self.period is None:
            return RunError(f"The shared budget {told}, {risk}.", code="shared_budget_spent")
        return QuotaExceeded(
            f"This {self.holder} {told} for the {self.period} (UTC), {risk}. "
            f"Wait, or raise limits.{self.holder}.usd_per_{self.period}.",
            self,
        )


class QuotaExceeded(LimitExceeded):
    code = "quota_exceeded"

    def __init__(self, message: str, shortfall: Shortfall) -> None:
        super().__init__(message)
        self.shortfall = shortfall


def lowest(*limits: float | None) -> float | None:
    return min((usd for usd in limits if usd is not None), default=None)


# Named budgets. Runs that are started with `budget=name` share one, and together never pass it.


async def set_budget(scope: Scope, name: str, usd: float) -> None:
    """Make it, or change its size. What has been spent stays spent."""
    await scope.rows(
        """INSERT INTO budgets (name, usd) VALUES (%s, %s)
           ON CONFLICT (tenant, name) DO UPDATE SET usd = excluded.usd""",
        *(name, usd),
    )
