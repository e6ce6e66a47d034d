"""Charges embeddings and Bedrock's guardrail checks to whoever they are made for.

These calls are made deep inside searches and checks that know nothing of runs or budgets. So the
code that begins a piece of work names its payer with `paid_by`, and each call asks for `metered`.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from stepwell.models.request import Attempt
from stepwell.project.config import Price


class Payer(Protocol):
    """A run or a tenant."""

    async def reserve(self, attempt: Attempt, *, is_optional: bool) -> "Payment":
        """Set the call's worst case aside. Raises RunError if it does not fit.

        A background run that needs the call, and lacks only quota, gets WaitForQuota instead.
        """


class Payment(Protocol):
    async def __call__(self, usd: float) -> None:
        """Charge what the call cost, in place of whatever was set aside."""


@dataclass
class Cost:
    """What a call is charged. It is the worst case until the caller has learned better."""

    usd: float


_payer: ContextVar[Payer | None] = ContextVar("payer", default=None)


@contextmanager
def paid_by(payer: Payer) -> Iterator[None]:
    """Charge the metered calls in this block, and in tasks that it starts, to the payer."""
    token = _payer.set(payer)
    try:
        yield
    finally:
        _payer.reset(token)


@asynccontextmanager
async def metered(
    name: str, *, most_units: int, usd_per_unit: float | None, is_optional: bool
) -> AsyncIterator[Cost]:
    """Charge a call that is priced by the unit, such as the token. A free call is not recorded.

    The call is reserved first, and RunError is raised if a limit has no room for it. A call whose
    price is None is refused under any limit that someone has stated, as a model call is.
    """
    most, payer = most_units * (usd_per_unit or 0), _payer.get()
    cost = Cost(usd=most)
    if not payer or not most_units or usd_per_unit == 0:
        yield cost
        return
    attempt = Attempt(
        model=name,
        price=None if usd_per_unit is None else Price(input=usd_per_unit * 1e6, output=0),
        input_tokens=most_units,
        max_tokens=0,
        timeout=0,
        usd_if_lost=lambda: most,
    )
    pay = await payer.reserve(attempt, is_optional=is_optional)
    try:
        yield cost
    finally:
        await pay(cost.usd)
