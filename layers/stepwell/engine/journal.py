"""A step's hold on its run. Writes gather here and commit together, if its token holds."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from stepwell.engine.effects import Entry
from stepwell.errors import Unavailable
from stepwell.jobs import Ticket
from stepwell.limits.quotas import Shortfall
from stepwell.limits.usage import AgentUsage
from stepwell.models.request import Usage
from stepwell.runs.cost import Stopwatch
from stepwell.store.database import Scope, as_json

BATCH_SECONDS = 0.04
CANCEL_CHECK_SECONDS = 0.5
# An estimate is stored with this much to spare, so that a growing reply seldom needs a new one.
ESTIMATE_HEADROOM = 1.25

# The subquery sees the run as it was before `begin_step` changed it.
_BEGIN = """
    SELECT begin_step(%(run)s, %(epoch)s, %(seen)s, %(seconds)s) AS found,
        (SELECT estimated_usd FROM runs WHERE id = %(run)s AND NOT stepping)
"""
_WRITE = "SELECT write_step(%s, %s, %s, %s)"
_WRITE_EVENTS = "SELECT write_events(%s)"
_WRITE_AND_RESERVE = "SELECT write_step_and_reserve(%s, %s, %s, %s, %s)"


class Fenced(BaseException):
    """The run was cancelled, or another step took it over. Not for `except Exception` to catch."""


class OpenCall(NamedTuple):
    key: str
    fingerprint: str
    state: str


class Hold(NamedTuple):
    """The reservation for one model call that is in flight."""

    usd: float  # Its worst case.
    usd_if_lost: Callable[[], float]  # What it has probably used so far.


@dataclass(frozen=True)
class Lease:
    """How the run stood when the step began."""

    token: int
    attempts: int
    trouble: str | None
    usd: float
    reserved_usd: float
    estimated_usd: float
    seconds: float
    entries: list[Entry]
    calls: list[OpenCall]
    background: bool
    deferrals: int
    has_default_limit: bool
    agent_usage: dict[str, float]
    usd_per_run: float | None
    shared: bool  # It draws on a purse, so the database must agree to each reservation.

    @classmethod
    async def take(cls, scope: Scope, ticket: Ticket, seen: int, seconds: float) -> Self | None:
        """None if the ticket's epoch is over."""
        [row] = await scope.rows(
            _BEGIN, run=ticket["run"], epoch=ticket["epoch"], seen=seen, seconds=seconds
        )
        found = row["found"]
        if not found:
            return None
        found["entries"] = [Entry(*entry) for entry in found["entries"]]
        found["calls"] = [OpenCall(*call) for call in found["calls"]]
        terms = found.pop("terms")
        return cls(**found, **terms, estimated_usd=row["estimated_usd"] or 0)


@dataclass
class Batch:
    entries: list[Entry] = field(default_factory=list)
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    abandoned: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0


class Journal:
    def __init__(self, scope: Scope, run: str, lease: Lease) -> None:
        self._scope = scope
        self._run = run
        self._token = lease.token
        self._shared = lease.shared
        self._forecast = self._stored_reserve = lease.reserved_usd  # For the first model call.
        self._stored_riders: dict[str, Any] | None = None  # The last write's prompts and strategy.
        self._stored_estimate = lease.estimated_usd  # Charged if this step is cut off.
        self._holds: list[Hold] = []
        self._stopwatch = Stopwatch()
        self._batch = Batch()
        self._in_doubt = False
        self._hurry = asyncio.Event()
        self.writing = asyncio.Lock()
        self.agent_usage = AgentUsage(lease.agent_usage)
        self.prompts: dict[str, Any] = {}  # Those used so far. They ride on every write.
        self.strategy: str | None = None  # So does this, for a run that has not recorded one.

    def append(self, entry: Entry) -> None:
        self._batch.entries.append(entry)

    def open_call(self, **call: Any) -> None:
        self._batch.calls.append(call)

    def abandon(self, prefix: str) -> None:
        self._batch.abandoned.append(prefix)

    def emit(self, type: str, /, **data: Any) -> None:
        self._batch.events.append((type, data))

    def stream(self, type: str, text: str) -> None:
        events = self._batch.events
        if events and events[-1][0] == type:
            events[-1][1]["text"] += text
        else:
            events.append((type, {"text": text}))
        self._hurry.set()

    def hurry(self) -> None:
        """Commit what there is soon. Without this, it may wait to share the step's last commit."""
        if self._batch != Batch():
            self._hurry.set()

    def charge(self, usage: Usage, held: Hold) -> None:
        batch = self._batch
        batch.input_tokens += usage.input_tokens
        batch.output_tokens += usage.output_tokens
        batch.usd += usage.usd
        self._holds.remove(held)

    async def reserve(self, hold: Hold) -> Shortfall | None:
        """Unless a purse refuses, this much more stands reserved in the database until `charge`."""
        async with self.writing:
            self._forecast = 0
            estimate = min(hold.usd, hold.usd_if_lost())
            is_reserved = self._stored_reserve >= self._batch.usd + self._held + hold.usd
            is_estimated = self._stored_estimate >= self._batch.usd + self._estimate() + estimate
            if not (is_reserved and is_estimated):
                short = await self._write(self._scope, None, hold.usd, estimate)
                if short:
                    return short
            self._holds.append(hold)
            return None

    async def keep_up(self) -> None:
        """Commits the first text at once and the rest in small batches. Ends only by raising."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(CANCEL_CHECK_SECONDS):
                    await self._hurry.wait()
            async with self.writing:
                is_current = self._batch == Batch() and self._estimate() <= self._stored_estimate
                await (self._check() if is_current else self._write(self._scope, None))
            await asyncio.sleep(BATCH_SECONDS)

    async def close(
        self, scope: Scope, handover: float, reserve: float = 0, estimate: float = 0
    ) -> None:
        """The step's last write. The next function has `handover` seconds to show up.

        `reserve` and `estimate` are for the next step's first model call.
        """
        self._forecast = 0
        await self._write(scope, handover, reserve, estimate)

    @property
    def _held(self) -> float:
        return sum(hold.usd for hold in self._holds)

    def _estimate(self) -> float:
        return sum(min(hold.usd, hold.usd_if_lost()) for hold in self._holds)

    async def _write(
        self, scope: Scope, handover: float | None, more: float = 0, more_estimate: float = 0
    ) -> Shortfall | None:
        """Commit the batch, and with it reserve `more`, if that fits."""
        batch, self._batch, held = self._batch, Batch(), self._forecast + self._held
        must_ask = self._shared and more > 0
        self._hurry.clear()
        lap, reserved = self._stopwatch.lap(), held if must_ask else held + more
        riders = {"prompts": dict(self.prompts), "strategy": self.strategy}
        unchanged = reserved == self._stored_reserve and riders == self._stored_riders
        estimate = self._estimate() + more_estimate
        unchanged = unchanged and estimate <= self._stored_estimate
        estimate = max(estimate * ESTIMATE_HEADROOM, self._stored_estimate if self._forecast else 0)
        only_events = unchanged and handover is None and batch == Batch(events=batch.events)
        if self._in_doubt:
            raise Unavailable("An earlier write of this step may have been lost.")
        self._in_doubt = True
        usage = {} if only_events else self.agent_usage.take_unsaved()
        body = as_json(
            {
                **vars(batch),
                "agent_usage": usage,
                "reserved_usd": reserved,
                "estimated_usd": estimate,
                **riders,
                **lap,
            }
        )
        values = self._run, self._token, body, handover
        if must_ask:
            written = await scope.value(_WRITE_AND_RESERVE, *values, more)
        elif only_events and await self._write_events(batch, lap):
            written, estimate = True, self._stored_estimate
        else:
            written = await scope.value(_WRITE, *values)
        self._in_doubt = False
        if not written:
            raise Fenced
        short = must_ask and written["shortfall"]
        self._stored_reserve = held if short else held + more
        self._stored_riders, self._stored_estimate = riders, estimate
        return Shortfall(**short) if short else None

    async def _write_events(self, batch: Batch, lap: dict[str, float]) -> bool:
        """In a commit that other runs share. Not written if the run is locked, or is not ours."""
        whose = {"run": self._run, "token": self._token}
        return bool(await self._scope.batched(_WRITE_EVENTS, **whose, events=batch.events, **lap))

    async def _check(self) -> None:
        sql = "SELECT 1 FROM runs WHERE id = %s AND token = %s AND status = 'running'"
        if not await self._scope.with_retry(sql, self._run, self._token):
            raise Fenced
