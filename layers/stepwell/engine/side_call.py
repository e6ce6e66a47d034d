"""A model call by a tool or the router. It is charged its worst case first, in case it dies."""

from collections.abc import Sequence
from dataclasses import replace

from stepwell.engine.budget import Budget, worst_case
from stepwell.errors import ModelError, RunError
from stepwell.limits import reservations
from stepwell.limits.caps import strictest
from stepwell.models.messages import Reply
from stepwell.models.request import Attempt, Request, Usage
from stepwell.runs.platform import Platform
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision

_AGENT = "SELECT agent FROM runs WHERE id = %s"


async def complete_for_run(
    platform: Platform,
    scope: Scope,
    revision: Revision,
    run: str,
    request: Request,
    payers: Sequence[str] = (),
    *,
    can_return: bool = False,
    call: str | None = None,
) -> Reply:
    """A run with no agent yet is held to the lowest limit among `payers`, who may get it."""
    from stepwell.models.call import complete

    meter = _Meter(scope, revision, run, payers, call)
    try:
        request = replace(request, model=platform.swap_model(request.model))
        return await complete(request, meter, platform.host, can_return=can_return)
    except ModuleNotFoundError as error:
        why = f"On AWS, a tool can use only a model on OpenAI's protocol: {error}."
        raise ModelError(why) from None
    finally:
        await meter.correct()


class _Meter:
    def __init__(
        self, scope: Scope, revision: Revision, run: str, payers: Sequence[str], call: str | None
    ) -> None:
        self._call = call
        self._payers = payers
        self._scope, self._revision, self._run = scope, revision, run
        self._charged = 0.0
        self._usage: Usage | None = None

    async def reserve(self, attempt: Attempt) -> Attempt:
        await self.correct()
        payers = self._payers or [await self._scope.value(_AGENT, self._run)]
        agents = self._revision.agents
        limit = strictest([agents[it].limits.usd for it in payers if it])
        fitted = attempt

        def price(run: reservations.Standing) -> float:
            nonlocal fitted
            if not run.running:
                raise RunError("The run is not running.")
            fitted = Budget(run.caps, run.usage, shared=run.shared).fit(attempt)
            return worst_case(fitted)

        self._charged = await reservations.advance(
            self._scope, self._run, limit, price, call=self._call
        )
        return fitted

    def settle(self, usage: Usage) -> None:
        self._usage = usage

    async def correct(self) -> None:
        """Put the last attempt's cost in the place of its worst case."""
        usage, self._usage = self._usage, None
        if usage:
            tokens = usage.input_tokens, usage.output_tokens
            await reservations.settle(
                self._scope, self._run, self._charged, usage.usd, tokens, call=self._call
            )

    def text(self, piece: str) -> None:
        """What a tool asks of a model is not part of the run's stream."""

    reasoning = text

    def discard(self) -> None:
        """Nothing was shown, so there is nothing to take back."""

    def retrying(self, model: str, reason: str, delay: float) -> None:
        """Nothing was shown, so there is nothing to take back."""
