"""What evaluations ask of the host. A verdict or a proposal is a run, for `runs.wait`."""

from collections.abc import Sequence

from stepwell.client.modes import Mode, Resource, one
from stepwell.client.resources.runs import Run
from stepwell.client.results import Result
from stepwell.client.wire import given, keyed
from stepwell.text import Json


class EvalChoices(Result):
    agents: list[str]
    models: list[str]
    tools: list[str]
    strategies: dict[str, Json]


class Evals(Resource[Mode]):
    @one
    async def choices(self) -> EvalChoices:
        """All that a case or a comparison may name."""
        return await self._wire.call(EvalChoices, "GET /v1/evals/choices")

    @one
    async def judge(self, run_id: str, criteria: str, *, model: str | None = None) -> Run:
        """Start a run that grades this one's answer. Its output is `{reason, verdict}`."""
        body = given(run=run_id, criteria=criteria, model=model)
        return await self._wire.call(Run, "POST /v1/evals/verdicts", json=body, headers=keyed(None))

    @one
    async def propose(
        self, agent: str, failures: Sequence[Json], *, model: str | None = None
    ) -> Run:
        """Start a run that rewrites its instructions. A failure is `{input, output, problem}`."""
        body, headers = given(agent=agent, failures=failures, model=model), keyed(None)
        return await self._wire.call(Run, "POST /v1/evals/proposals", json=body, headers=headers)
