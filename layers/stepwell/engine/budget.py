"""A run's dollars. An attempt's worst case is reserved before it is sent, and settled after."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from stepwell.errors import LimitExceeded
from stepwell.limits.caps import Cap
from stepwell.limits.quotas import Shortfall
from stepwell.limits.usage import AgentUsage
from stepwell.models.prompt.composition import BYTES_PER_TOKEN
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


@dataclass(frozen=True)
class _Reservation:
    attempt: Attempt  # As it is reserved in the database.
    estimated_tokens: int  # Of its prompt.
    member_caps: Sequence[Cap] = ()

    def seen_by(self, cap: Cap) -> Attempt:
        if cap.is_default:
            return replace(self.attempt, input_tokens=self.estimated_tokens)
        return self.attempt

    def usd_against(self, cap: Cap) -> float:
        return self._estimated_usd if cap.is_default else worst_case(self.attempt)

    @cached_property
    def _estimated_usd(self) -> float:
        return worst_case(replace(self.attempt, input_tokens=self.estimated_tokens))


class Budget:
    def __init__(self, caps: Sequence[Cap], usage: AgentUsage, *, shared: bool = False) -> None:
        self._caps = caps  # Those that bind every call.
        self._usage = usage
        self._shared = shared
        self._open: list[_Reservation] = []
        self._last: _Reservation | None = None
        self._settled = asyncio.Event()

    async def reserve(self, wanted: Attempt, member_caps: Sequence[Cap] = ()) -> Attempt:
        """Waits while only other reservations are in the way."""
        while True:
            reservation = _Reservation(
                self.fit(wanted, member_caps), wanted.input_tokens, member_caps
            )
            if all(self._has_room(reservation, cap) for cap in (*self._caps, *member_caps)):
                break
            self._settled.clear()
            await self._settled.wait()
        self._open.append(reservation)
        self._last = reservation
        return reservation.attempt

    def settle(self, attempt: Attempt, usd: float) -> None:
        """`attempt` is the object that `reserve` returned, since two agents' may be equal."""
        index = [it.attempt is attempt for it in self._open].index(True)
        members = [cap.agent for cap in self._open.pop(index).member_caps]
        self._usage.add("usd", members, usd)
        self._settled.set()

    def forecast(self, results: int) -> float:
        """The most that the last call can cost when it is made again with its reply and results.

        A step that ends reserves this for the next, which spares that step a commit.
        """
        if not self._last:
            return 0
        last = self._last.attempt
        growth = last.max_tokens + results * PREVIEW_CHARACTERS
        grown = replace(last, input_tokens=last.input_tokens + growth)
        # The default limit counts fewer tokens than a stated limit makes the database reserve.
        is_estimate = last.input_tokens == self._last.estimated_tokens
        left = [self._left(cap) for cap in self._caps if is_estimate or not cap.is_default]
        return max(0, min([worst_case(grown), *left]))

    def forecast_if_lost(self, results: int) -> float:
        """What to charge for that call, if the step that makes it dies before its first write."""
        last = self._last and self._last.attempt
        if not last or not last.price:
            return 0
        tokens = results * PREVIEW_CHARACTERS / BYTES_PER_TOKEN
        return last.usd_if_lost() + tokens * last.price.input / 1e6

    def fit(self, wanted: Attempt, member_caps: Sequence[Cap] = ()) -> Attempt:
        """Return a copy of the attempt whose worst case is within every limit, or raise."""
        caps = [*self._caps, *member_caps]
        is_strict = self._shared or any(not cap.is_default for cap in caps)
        if not wanted.price:
            if is_strict:
                raise _unknown_price(wanted.model)
            return replace(wanted)
        # Digits can take a token a byte, and under a stated limit an estimate is not good enough.
        tokens = wanted.input_tokens * (BYTES_PER_TOKEN if is_strict else 1)
        fitted = replace(wanted, input_tokens=tokens)
        for cap in caps:
            seen = _Reservation(fitted, wanted.input_tokens).seen_by(cap)
            if worst_case(seen) > max(self._left(cap), 0):
                shorter = shortened(seen, self._left(cap))
                if not shorter:
                    raise cap.exceeded(spent=self._usage.of("usd", cap.agent))
                fitted = replace(fitted, max_tokens=shorter.max_tokens)
        return fitted

    def _has_room(self, wanted: _Reservation, cap: Cap) -> bool:
        others = [it for it in self._open if not cap.agent or cap in it.member_caps]
        total = sum(it.usd_against(cap) for it in (*others, wanted))
        return not others or total <= max(self._left(cap), 0)

    def _left(self, cap: Cap) -> float:
        return cap.usd - self._usage.of("usd", cap.agent)


def _unknown_price(model: str) -> LimitExceeded:
    return LimitExceeded(
        f"The price of {model} is not known, so a dollar limit can't be kept. "
        "Set the model's `price: {input: …, output: …}`, in dollars per million tokens.",
        code="unknown_price",
    )
