"""Takes a strategy as far as it can go without a tool's result.

Model calls and look-ups are made in place, side by side. Tool calls are only opened, for `tool`
to make.
"""

import asyncio
import random
import time
from dataclasses import replace
from typing import Any

from stepwell.errors import RunError
from stepwell.limits.caps import Cap
from stepwell.project.config import Limits
from stepwell.runs.asking import Asking, Postponed, Surroundings
from stepwell.runs.effects import (
    Abandon,
    Ask,
    Call,
    Clock,
    Effect,
    Emit,
    Entry,
    Random,
    Screen,
    encode_error,
)
from stepwell.runs.journal import OpenCall
from stepwell.runs.labels import label
from stepwell.runs.lookups import Lookup
from stepwell.runs.performing import look_up, open_call, reach_out
from stepwell.runs.run_limits import Overrun, RunLimits

# Most effects end without waiting for anything, so other runs get a turn after this many.
EFFECTS_PER_TURN = 50


class Wave:
    def __init__(self, within: Surroundings, limits: RunLimits, calls: list[OpenCall]) -> None:
        self._limits = limits
        self._within = within
        self._progress = within.progress
        self._journal = within.journal
        self._waiting = within.progress.replay.waiting
        self._begun = {call.key for call in calls}
        self._runnable = [call.key for call in calls if call.state != "waiting"]
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._looking: dict[str, asyncio.Task[None]] = {}
        self._began: dict[str, float] = {}
        self._counted: dict[str, list[str]] = {}  # The members of each model call under way.
        self.postponed = False

    @property
    def calls(self) -> list[str]:
        """The keys of the tool calls that can be made now."""
        return [key for key in self._runnable if key in self._waiting]

    @property
    def _under_way(self) -> dict[str, asyncio.Task[None]]:
        return self._asking | self._looking

    async def run(self) -> None:
        keeper = asyncio.create_task(self._journal.keep_up())
        try:
            while await self._begin_effects(keeper):
                self._journal.hurry()
                tasks = [keeper, *self._under_way.values()]
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                self._asking = {key: task for key, task in self._asking.items() if task not in done}
                self._looking = {key: it for key, it in self._looking.items() if it not in done}
                for task in done:
                    if not task.cancelled():
                        task.result()
        finally:
            await self._stop(keeper, *self._under_way.values())
        self._limits.tick()

    async def _begin_effects(self, keeper: asyncio.Task[None]) -> bool:
        """Returns whether any model call or look-up is under way."""
        while keys := [key for key in self._waiting if key not in self._begun]:
            for key in keys:
                if key not in self._waiting:  # An earlier one's outcome had it abandoned.
                    continue
                self._begun.add(key)
                self._began[key] = time.time()
                try:
                    await self._begin(key, self._waiting[key])
                except Overrun as overrun:
                    self._progress.replay.end(overrun.error)
                    return False
                if len(self._began) % EFFECTS_PER_TURN == 0 and not await self._give_way(keeper):
                    self.postponed = True
                    return bool(self._under_way)
        return bool(self._under_way)

    async def _give_way(self, keeper: asyncio.Task[None]) -> bool:
        """Let other runs go on. Returns whether this step has the time to begin more effects."""
        await asyncio.sleep(0)
        if keeper.done():
            keeper.result()  # Raises, as when the run has been cancelled.
        return self._limits.is_winding_down or time.monotonic() < self._within.step_deadline

    async def _begin(self, key: str, effect: Effect) -> None:
        members = self._progress.members(key)
        refusal = self._limits.refusal(effect, members)
        if refusal:
            self._record(key, encode_error(refusal))
            return
        match effect:
            case Ask():
                self._counted[key] = list(members)
                self._limits.call_began(members)
                asking = self._ask(self._narrowed(members), key, effect)
                self._asking[key] = asyncio.create_task(asking)
            case Call(agent) if agent.name not in self._progress.revision.agents:
                unknown = f"{agent.name!r} is not one of the project's agents, so it has no tools."
                self._record(key, encode_error(RunError(unknown, code="strategy_error")))
            case Call():
                await self._open(self._narrowed(members), key, effect)
            case Lookup():
                self._looking[key] = asyncio.create_task(self._look_up(key, effect))
            case Emit(type, fields):
                self._journal.emit(type, **{**fields, "key": key})
                self._record(key, effect.outcome)
            case Screen(agent, stage, value):
                passed = await self._progress.guard.check(stage, agent, value, self._journal.emit)
                self._record(key, {"value": passed})
            case Random():
                self._record(key, {"value": await reach_out(self._within, key, effect, _draw)})
            case Clock():
                self._record(key, {"value": await reach_out(self._within, key, effect, _now)})
            case Abandon(prefix):
                await self._stop(*(t for k, t in self._under_way.items() if k.startswith(prefix)))
                for given_up in [it for it in self._counted if it.startswith(prefix)]:
                    self._end_call(given_up, abandoned=True)
                self._journal.abandon(prefix)
                self._record(key, {"value": None})

    async def _ask(self, within: Surroundings, key: str, ask: Ask) -> None:
        try:
            asking = Asking(within, ask, main_line="." not in key)
            outcome = await reach_out(within, key, ask, asking.outcome)
            self._record(key, outcome, retries=asking.retries)
        except Postponed:
            self._end_call(key, abandoned=False)
            self.postponed = True

    async def _look_up(self, key: str, lookup: Lookup) -> None:
        self._record(key, await look_up(self._within, key, lookup))

    async def _open(self, within: Surroundings, key: str, call: Call) -> None:
        if refusal := await open_call(within, key, call):
            self._record(key, refusal)
        else:
            self._runnable.append(key)

    def _record(self, key: str, outcome: dict[str, Any], **noted: Any) -> None:
        if effect := self._waiting.get(key):  # Else it was abandoned just as it ended.
            span = label(effect, self._progress.revision, self._began[key], **noted)
            entry = Entry(key, effect.kind, effect.fingerprint, outcome, span)
            self._limits.tick()
            self._end_call(key, abandoned=False)
            self._journal.append(entry)
            self._progress.feed(entry)

    def _end_call(self, key: str, *, abandoned: bool) -> None:
        if key in self._counted:
            self._limits.call_ended(self._counted.pop(key), abandoned=abandoned)

    def _narrowed(self, members: dict[str, Limits]) -> Surroundings:
        """The surroundings of an effect that works for these member agents."""
        caps = [
            Cap(it.stated_usd, name) for name, it in members.items() if it.stated_usd is not None
        ]
        return replace(
            self._within, deadline=self._limits.deadline(members), member_caps=tuple(caps)
        )

    async def _stop(self, *tasks: asyncio.Task[None]) -> None:
        async with self._journal.writing:  # Never cut a commit short.
            for task in tasks:
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _draw() -> float:
    return random.random()


async def _now() -> float:
    return time.time()
