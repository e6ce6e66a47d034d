"""Charges a tenant for embeddings that no run asked for, such as those of its documents."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepwell.host import ModelAccess
from stepwell.limits.budget import unknown_price, worst_case
from stepwell.limits.quotas import Shortfall
from stepwell.limits.reservations import BACKGROUND_STEP_WAIT_SECONDS, Reservation
from stepwell.models.metering import Payment, paid_by
from stepwell.models.request import Attempt
from stepwell.models.vectors import Embedded, Vector, embed_batch_in_step, embed_in_step
from stepwell.project.config import Model
from stepwell.store.database import Scope


@dataclass(frozen=True)
class TenantPayer:
    """Counts each call in the tenant's usage, and against its limits for the day and the month."""

    scope: Scope

    async def reserve(self, attempt: Attempt, *, is_optional: bool) -> Payment:
        if not attempt.price and await self.scope.value("SELECT has_tenant_quota()"):
            raise unknown_price(attempt.model)
        prepayment = _TenantPrepayment(self.scope, worst_case(attempt))
        await prepayment.reserve()
        return prepayment.settle

    async def embed(self, model: Model, texts: Sequence[str], host: ModelAccess) -> list[Vector]:
        """Do as `embed_in_step` does, at the tenant's expense."""
        with paid_by(self):
            return await embed_in_step(model, texts, host)

    async def embed_batch(self, model: Model, texts: Sequence[str], host: ModelAccess) -> Embedded:
        """Do as `embed_batch_in_step` does, at the tenant's expense."""
        with paid_by(self):
            return await embed_batch_in_step(model, texts, host)


class _TenantPrepayment(Reservation):
    """The worst case is charged at once, and stays charged if the process dies."""

    wait_seconds = BACKGROUND_STEP_WAIT_SECONDS

    def __init__(self, scope: Scope, most: float) -> None:
        self._scope = scope
        self._most = most
        self._prepaid = 0.0

    async def settle(self, usd: float) -> None:
        await self._scope.rows("SELECT settle_for_tenant(%s, %s)", self._prepaid, usd)

    async def _fit_and_write(self) -> Shortfall | None:
        [row] = await self._scope.rows("SELECT * FROM prepay_for_tenant(%s)", self._most)
        self._prepaid = row["prepaid"]
        return Shortfall(**row["refusal"]) if row["refusal"] else None
