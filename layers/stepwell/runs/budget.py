"""A run's dollars. An attempt's worst case is reserved before it is sent, and settled after."""

import asyncio
from dataclasses import replace

from stepwell.errors import LimitExceeded
from stepwell.limits.purses import Shortfall, lowest
from stepwell.models.prompt import BYTES_PER_TOKEN
from stepwell.models.request import Attempt
from stepwell.tools.spec import PREVIEW_CHARACTERS

MIN_USEFUL_TOKENS = 16


def worst_case(attempt: Attempt) -> float:
    if not (price := attempt.price):
        return 0
    return (attempt.input_tokens * price.input + attempt.max_tokens * price.output) / 1e6


def shortened(attempt: Attempt, usd: float) -> Attempt | None:
    """With a reply short enough to cost no more than this, if that leaves a useful one."""
    spare = usd - worst_case(replace(attempt, max_tokens=0))
    tokens = int(spare * 1e6 / price.output) if (price := attempt.price) and price.output else 0
    return replace(attempt, max_tokens=tokens) if tokens >= MIN_USEFUL_TOKENS else None


def is_worth_waiting(attempt: Attempt, short: Shortfall) -> bool:
    """For a background run: whether a fresh purse would buy it a much better reply, or is shut."""
    if not short.usd or worst_case(attempt) <= short.usd:
        return True
    return short.is_mostly_spent and shortened(attempt, short.usd / 2) is not None


class Budget:
    def __init__(self, limit: float | None, spent: float, *, shared: bool = False) -> None:
        self._shared = shared
        self.limit = limit
        self.spent = spent
        self._open: list[Attempt] = []
        self._last: Attempt | None = None
        self._settled = asyncio.Event()

    @property
    def reserved(self) -> float:
        return sum(map(worst_case, self._open))

    async def reserve(self, wanted: Attempt, ceiling: float | None = None) -> Attempt:
        """Waits while only other reservations are in the way. `ceiling` binds this call too."""
        while not self._has_room(attempt := self._under(ceiling).fit(wanted), ceiling):
            self._settled.clear()
            await self._settled.wait()
        self._open.append(attempt)
        self._last = attempt
        return attempt

    def settle(self, attempt: Attempt, usd: float) -> None:
        self._open.remove(attempt)
        self.spent += usd
        self._settled.set()

    def forecast(self, results: int) -> float:
        """The most that the last call can cost when it is made again with its reply and results.

        A step that ends reserves this for the next, which spares that step a commit.
        """
        if not (last := self._last):
            return 0
        growth = last.max_tokens + results * PREVIEW_CHARACTERS
        grown = replace(last, input_tokens=last.input_tokens + growth)
        return max(0, min(worst_case(grown), self._left))

    def forecast_if_lost(self, results: int) -> float:
        """What to charge for that call, if the step that makes it dies before its first write."""
        if not self._last or not self._last.price:
            return 0
        tokens = results * PREVIEW_CHARACTERS / BYTES_PER_TOKEN
        return self._last.usd_if_lost() + tokens * self._last.price.input / 1e6

    def _under(self, ceiling: float | None) -> "Budget":
        return Budget(lowest(self.limit, ceiling), self.spent, shared=self._shared)

    def _has_room(self, attempt: Attempt, ceiling: float | None) -> bool:
        return not self._open or worst_case(attempt) <= self._under(ceiling)._left - self.reserved

    @property
    def _left(self) -> float:
        return float("inf") if self.limit is None else self.limit - self.spent

    def fit(self, attempt: Attempt) -> Attempt:
        if self.limit is None and not self._shared:
            return attempt
        if not attempt.price:
            raise LimitExceeded(
                f"The price of {attempt.model} is not known, so a dollar limit can't be kept. "
                "Set the model's `price: {input: …, output: …}`, in dollars per million tokens.",
                code="unknown_price",
            )
        # Digits can take a token a byte, and under a limit an estimate is not good enough.
        attempt = replace(attempt, input_tokens=attempt.input_tokens * BYTES_PER_TOKEN)
        if worst_case(attempt) <= max(self._left, 0):
            return attempt
        if not (shorter := shortened(attempt, self._left)):
            raise LimitExceeded(
                f"The run has spent ${self.spent:.4f}, and another model call could take it past "
                f"its limit of ${self.limit:g}. Raise the agent's limits.usd, or usd_per_run.",
                code="budget_exceeded",
            )
        return shorter
