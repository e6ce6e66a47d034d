"""Charges a run for the embeddings and guardrail checks that are made for it.

Both are reserved first. A search can do without its embedding, but text may not go on unchecked, so
a run that can't pay for a check fails, or waits for its quota if it is in the background.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stepwell.engine.side_call import Meter
from stepwell.limits.quotas import Shortfall
from stepwell.limits.reservations import StepReservation
from stepwell.models.metering import Payment
from stepwell.models.request import Attempt, Usage
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision

if TYPE_CHECKING:  # The `tool` function starts without the code that calls models.
    from stepwell.engine.model_call import StepContext


@dataclass(frozen=True)
class StepPayer:
    """Pays through a step's journal, so it adds a commit only to reserve from a shared quota."""

    context: Callable[[], "StepContext"]  # With the limits of the sub-agents that are at work.

    async def reserve(self, attempt: Attempt, *, is_optional: bool) -> Payment:
        ctx = self.context()

        async def write(fitted: Attempt) -> Shortfall | None:
            return await ctx.journal.reserve(fitted) if ctx.budget.shared else None

        reservation = StepReservation(
            attempt,
            ctx.budget,
            member_caps=ctx.member_caps,
            background=ctx.lease.background and not is_optional,
            write=write,
        )
        await reservation.reserve()
        attempt = reservation.attempt

        async def pay(usd: float) -> None:
            ctx.budget.settle(attempt, usd)
            ctx.journal.charge(attempt, Usage(usd=usd))

        return pay


@dataclass(frozen=True)
class RunPayer:
    """Pays for a tool or the router, which have no step to write with. See `complete_for_run`."""

    scope: Scope
    revision: Revision
    run: str
    agents: Sequence[str] = ()  # Those that a run with no agent yet may be routed to.
    call: str | None = None
    can_wait: bool = False  # The caller defers the run if a check raises WaitForQuota.

    async def reserve(self, attempt: Attempt, *, is_optional: bool) -> Payment:
        meter = Meter(
            self.scope,
            self.revision,
            self.run,
            self.agents,
            self.call,
            can_wait=self.can_wait and not is_optional,
        )

        async def correct(usd: float) -> None:
            meter.settle(Usage(usd=usd))
            await meter.correct()

        await meter.reserve(attempt)
        return correct
