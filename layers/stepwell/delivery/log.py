"""The delivery log that the API shows."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from stepwell.errors import NotFound
from stepwell.host import Scheduler
from stepwell.runs.outbox import job_for, lock_delivery
from stepwell.store.database import Scope
from stepwell.store.pages import Page, newest_first
from stepwell.text import Json

DeliveryStatus = Literal["pending", "delivered", "failed"]

_COLUMNS = """
    id, destination, owner = '*' AS shared, run, event, type, status, attempts, created_at,
    due_at AS next_attempt_at
"""
_AGAIN = """
    UPDATE deliveries SET status = 'pending', tries = 0, turn = turn + 1, due_at = now()
    WHERE id = %s RETURNING tenant, id, turn
"""


class AttemptView(BaseModel):
    at: datetime
    status: int | None = Field(description="The receiver's HTTP status, if it gave one.")
    error: str | None


class DeliveryView(BaseModel):
    id: str
    destination: str
    shared: bool = Field(description="Whether its destination comes from stepwell.yaml.")
    run: str | None
    event: str = Field(description="The event's id, which is sent as `webhook-id`.")
    type: str
    status: DeliveryStatus
    attempts: list[AttemptView]
    created_at: datetime
    next_attempt_at: datetime | None


class WholeDelivery(DeliveryView):
    payload: Json


@dataclass(frozen=True)
class Log:
    """A tenant's deliveries.

    Deliveries to the destinations of stepwell.yaml belong to the operator, and are included only
    `with_shared`.
    """

    scope: Scope
    with_shared: bool

    async def page(
        self,
        *,
        destination: str | None,
        run: str | None,
        status: DeliveryStatus | None,
        cursor: str | None,
        limit: int,
    ) -> Page[DeliveryView]:
        filters = {"destination": destination, "run": run, "status": status, "owner": self._owner}
        select = f"SELECT {_COLUMNS} FROM deliveries"
        return await newest_first(
            self.scope, DeliveryView, select, filters, by="id", cursor=cursor, limit=limit
        )

    async def get(self, id: str) -> WholeDelivery:
        sql = f"""SELECT {_COLUMNS}, payload FROM deliveries
                  WHERE id = %s AND owner = coalesce(%s, owner)"""
        if row := await self.scope.row(sql, id, self._owner):
            return WholeDelivery.model_validate(row)
        raise NotFound(f"There is no delivery {id!r}.", code="delivery_not_found")

    async def redeliver(self, host: Scheduler, id: str) -> WholeDelivery:
        """Send a delivery again now, with a full set of retries."""
        await self.get(id)
        async with self.scope.transaction() as tx:
            await lock_delivery(tx, id)
            if delivery := await tx.row(_AGAIN, id):
                await host.enqueue(job_for(delivery))
        return await self.get(id)

    @property
    def _owner(self) -> str | None:
        return None if self.with_shared else self.scope.name
