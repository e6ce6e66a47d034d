"""Fits model calls into one run's own dollar limits, by shortening or refusing them.

This is arithmetic in memory. `reservations.py` stores the amounts, and asks the shared quotas.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepwell.errors import LimitExceeded
from stepwell.limits.caps import Cap
from stepwell.limits.usage import AgentUsage
from stepwell.models.prompt.composition import BYTES_PER_TOKEN
from stepwell.models.request import Attempt
from stepwell.tools.spec import PREVIEW_CHARACTERS

MIN_USEFUL_TOKENS = 16


def worst_case(attempt: Attempt) -> float:
    """The most that the attempt can cost, in dollars. It is 0 if the price is not known."""
    price = attempt.price
    if not price:
        return 0
    return (attempt.input_tokens * price.input + attempt.max_tokens * price.output) / 1e6


def shortened(attempt: Attempt, usd: float) -> Attempt | None:
    """The attempt with a reply short enough to cost at most `usd`, or None if that is too short."""
    spare = usd - worst_case(replace(attempt, max_tokens=0))
    price = attempt.price
    tokens = int(spare * 1e6 / price.output) if price and price.output else 0
    return replace(attempt, max_tokens=tokens) if tokens >= MIN_USEFUL_TOKENS else None


@dataclass(frozen=True)
class _OpenCall:
    """A call that has been admitted and not yet settled."""

    attempt: Attempt
    member_caps: Sequence[Cap] = ()


class Budget:
    """The dollar limits of one run, with what it has spent and the calls that it has open.

    `caps` apply to every call. `shared` says that the run also draws on a quota that runs share.
    """

    def __init__(self, caps: Sequence[Cap], usage: AgentUsage, *, shared: bool = False) -> None:
        self.caps = caps
        self._usage = usage
        self.shared = shared
        self._open: list[_OpenCall] = []
        self._last: _OpenCall | None = None
        self._settled = asyncio.Event()

    async def admit(self, wanted: Attempt, member_caps: Sequence[Cap] = ()) -> Attempt:
        """Fit the attempt and count it as open. Wait while only other open calls are in the way."""
        while True:
            call = _OpenCall(self.fit(wanted, member_caps), member_caps)
            if all(self._has_room(call, cap) for cap in (*self.caps, *member_caps)):
                break
            self._settled.clear()
            await self._settled.wait()
        self._open.append(call)
        if wanted.max_tokens:  # An embedding or a check says nothing of the next model call.
            self._last = call
        return call.attempt

    def settle(self, attempt: Attempt, usd: float) -> None:
        """Close a call. Pass the very object that `admit` returned, since two may be equal."""
        index = [it.attempt is attempt for it in self._open].index(True)
        members = [cap.agent for cap in self._open.pop(index).member_caps]
        self._usage.add("usd", members, usd)
        self._settled.set()

    def forecast(self, results: int) -> float:
        """The most that the next model call can cost, after this many tool results.

        The next call is taken to be the last one with its reply and the results added. A step
        reserves this amount as it ends, which saves the next step a commit.
        """
        if not self._last:
            return 0
        last = self._last.attempt
        growth = last.max_tokens + results * PREVIEW_CHARACTERS
        grown = replace(last, input_tokens=last.input_tokens + growth)
        return max(0, min([worst_case(grown), *map(self._left, self.caps)]))

    def forecast_if_lost(self, results: int) -> float:
        """What to charge for the next model call if its step dies before writing anything."""
        last = self._last and self._last.attempt
        if not last or not last.price:
            return 0
        tokens = results * PREVIEW_CHARACTERS / BYTES_PER_TOKEN
        return last.usd_if_lost() + tokens * last.price.input / 1e6

    def has_room_to_follow(
        self, *, input_tokens: int, output_tokens: int, member_caps: Sequence[Cap]
    ) -> bool:
        """Whether the last model call would fit again, with more input and a reply this long."""
        if not self._last:
            return True
        last = self._last.attempt
        grown = replace(
            last,
            input_tokens=last.input_tokens + input_tokens,
            max_tokens=max(output_tokens, MIN_USEFUL_TOKENS),
        )
        return all(worst_case(grown) <= max(self._left(it), 0) for it in (*self.caps, *member_caps))

    def is_strict(self, member_caps: Sequence[Cap] = ()) -> bool:
        """Whether someone has stated a limit, so that a call needs a known worst case."""
        return self.shared or any(not cap.is_default for cap in (*self.caps, *member_caps))

    def cap_exceeded_by(self, usd: float) -> Cap | None:
        """The first limit that a call with this fixed price would pass, if there is one."""
        passed = (cap for cap in self.caps if self._usage.of("usd", cap.agent) + usd > cap.usd)
        return next(passed, None) if usd else None

    def fit(self, wanted: Attempt, member_caps: Sequence[Cap] = ()) -> Attempt:
        """Return a copy of the attempt whose worst case is within every limit, or raise."""
        if not wanted.price and self.is_strict(member_caps):
            raise unknown_price(wanted.model)
        fitted = replace(wanted)
        for cap in (*self.caps, *member_caps):
            if worst_case(fitted) > max(self._left(cap), 0):
                shorter = shortened(fitted, self._left(cap))
                if not shorter:
                    raise cap.exceeded(spent=self._usage.of("usd", cap.agent))
                fitted = shorter
        return fitted

    def _has_room(self, wanted: _OpenCall, cap: Cap) -> bool:
        others = [it for it in self._open if not cap.agent or cap in it.member_caps]
        total = sum(worst_case(it.attempt) for it in (*others, wanted))
        return not others or total <= max(self._left(cap), 0)

    def _left(self, cap: Cap) -> float:
        return cap.usd - self._usage.of("usd", cap.agent)


def unknown_price(model: str) -> LimitExceeded:
    return LimitExceeded(
        f"The price of {model} is not known, so a dollar limit can't be kept. "
        "Set the model's `price: {input: …, output: …}`, in dollars per million tokens.",
        code="unknown_price",
    )
