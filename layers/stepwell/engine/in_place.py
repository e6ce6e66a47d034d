"""Short tool calls that a step makes itself, so that a round needs no state transition.

The protocol is the one that the state machine follows, with its four commits joined into two. The
calls are claimed in the commit that journals the model's reply. They are settled in the commit that
takes the step's next lease. Between the two, the run's row is as it would be between two steps, so
a crash or a cancellation finds nothing new.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from stepwell.engine.effects import Call, Wait
from stepwell.engine.hooks import AfterToolCall
from stepwell.engine.journal import Lease
from stepwell.engine.state import RunState
from stepwell.engine.tool_call import (
    Settlement,
    attempt_call,
    claim_grace,
    release,
    settle,
    uncount_claim,
)
from stepwell.errors import Throttled, ToolError, Unavailable
from stepwell.host import ToolboxLost
from stepwell.jobs import ClaimedCall, Ticket
from stepwell.runs.platform import Platform
from stepwell.text import Json
from stepwell.tools.executor import Claim
from stepwell.tools.search.shown import SEARCH_TOOLS
from stepwell.tools.spec import ToolSpec

log = logging.getLogger(__name__)

# `step` has the rights and the libraries for these kinds of tool, and for those of an agent's
# `code`. It leaves the others to `tool`.
KINDS_IN_STEP = ("python",)
# A result waits this long for those of the round's other calls, so that one commit settles them.
LINGER_SECONDS = 0.02

Resume = Callable[[Sequence[Settlement]], Awaitable[Lease | None]]


class CallsInPlace:
    """Chooses and makes the calls of one invocation of `step`."""

    def __init__(
        self,
        platform: Platform,
        ticket: Ticket,
        *,
        deadline: float,
        after_call: Sequence[AfterToolCall],
    ) -> None:
        self._platform = platform
        self._ticket = ticket
        self._scope = platform.database.tenant(ticket["tenant"])
        self._deadline = deadline
        self._after_call = after_call
        # After a failure the state machine takes over, since it can back off without a function.
        self._has_failed = False

    async def can_make(self, state: RunState, lease: Lease, keys: list[str]) -> bool:
        """Whether these calls are few and short, and this step has time for their worst case."""
        if self._has_failed or not 0 < len(keys) <= self._platform.settings.max_calls_in_place:
            return False
        if any(call.state == "claimed" for call in lease.calls):  # Another worker may have it.
            return False
        seconds_left = self._deadline - time.monotonic() - claim_grace(self._platform)
        for key in keys:
            effect = state.replay.waiting[key]
            if isinstance(effect, Wait):  # It runs no tool.
                continue
            assert isinstance(effect, Call)
            spec = effect.client_tool or effect.code_tool
            spec = spec or await self._spec_of(state, effect.call.tool)
            if not spec or spec.timeout > seconds_left:
                return False
            if not await self._platform.latencies.is_short(self._scope, spec):
                return False
        return True

    async def make(
        self, state: RunState, keys: list[str], claims: list[Json], resume: Resume
    ) -> Lease | None:
        """Make the claimed calls at once, and return the lease that `resume` takes after them.

        If this is cancelled, the calls go on and settle, so that their outcomes are known.
        """
        self._has_failed |= len(claims) < len(keys)
        if not claims:
            return await resume([])
        round = _Round(self._platform, self._ticket, size=len(claims), resume=resume)
        attempts = [partial(self._attempt, state, Claim(**it)) for it in claims]
        tasks = [self._platform.start_call(round.run(attempt)) for attempt in attempts]
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            round.is_abandoned = True
            raise
        await asyncio.gather(*tasks)
        return round.lease

    async def _attempt(self, state: RunState, claim: Claim) -> Settlement | None:
        began = time.monotonic()
        try:
            is_listed = not claim.by_client and not claim.spec
            spec = await self._spec_of(state, claim.tool) if is_listed else None
            if spec and (spec.adapter not in KINDS_IN_STEP or spec is SEARCH_TOOLS):
                settlement = await self._ask_tool_function(claim, spec)
            else:
                settlement = await attempt_call(
                    self._platform, self._ticket, claim, after_call=self._after_call
                )
        except Exception as error:
            self._has_failed = True
            is_expected = isinstance(error, Unavailable | ToolboxLost)
            message = "Call %s is left to the state machine: %s"
            log.warning(message, claim.key, type(error).__name__, exc_info=not is_expected)
            return None
        if settlement:
            self._platform.latencies.observe(claim.tenant, claim.tool, time.monotonic() - began)
        return settlement

    async def _ask_tool_function(self, claim: Claim, spec: ToolSpec) -> Settlement | None:
        request = ClaimedCall(**self._ticket, call=claim.key, claim=claim.claim)
        seconds = spec.timeout + claim_grace(self._platform)
        try:
            reply = await self._platform.host.invoke_tool(request, seconds)
        except Unavailable as error:
            if isinstance(error, Throttled):
                await uncount_claim(self._platform, self._scope, claim)
            await release(self._scope, claim, counts=False)
            raise
        return Settlement(**reply["settlement"]) if reply.get("settlement") else None

    async def _spec_of(self, state: RunState, tool: str) -> ToolSpec | None:
        try:
            return await self._platform.catalog.find(state.revision, tool, state.run.id)
        except ToolError:  # Its server has dropped it, which the executor tells the model.
            return None


class _Round:
    """Settles a round's calls in as few commits as is safe. The last to end resumes the step."""

    def __init__(self, platform: Platform, ticket: Ticket, *, size: int, resume: Resume) -> None:
        self._scope = platform.database.tenant(ticket["tenant"])
        self._run = ticket["run"]
        self._resume = resume
        self._unfinished = size
        self._all_finished = asyncio.Event()
        self._unsettled: list[Settlement] = []
        self._settling = asyncio.Lock()
        self.is_abandoned = False  # The step was cancelled, so it needs no further lease.
        self.lease: Lease | None = None

    async def run(self, attempt: Callable[[], Awaitable[Settlement | None]]) -> None:
        settlement = await attempt()
        self._unsettled += [settlement] if settlement else []
        self._unfinished -= 1
        if self._unfinished:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_finished.wait(), LINGER_SECONDS)
                return
            await self._commit(resume=False)
        else:
            self._all_finished.set()
            await self._commit(resume=not self.is_abandoned)

    async def _commit(self, *, resume: bool) -> None:
        async with self._settling:
            settlements, self._unsettled = self._unsettled, []
            try:
                if resume:
                    self.lease = await self._resume(settlements)
                    settlements = []
            finally:
                # Unlike taking a lease, settling is safe to repeat if the connection broke.
                for settlement in settlements:
                    await settle(self._scope, self._run, settlement)
