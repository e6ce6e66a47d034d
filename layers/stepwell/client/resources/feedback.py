"""Rates runs. A run has at most one rating, so a new rating replaces the old."""

from collections.abc import AsyncGenerator

from stepwell.client.modes import Mode, Resource, many, one
from stepwell.client.resources.runs import Rating
from stepwell.client.wire import given


class RatedRun(Rating):
    run: str
    agent: str | None
    strategy: str | None
    user: str | None


class Feedback(Resource[Mode]):
    @one
    async def give(self, run_id: str, score: float, *, comment: str | None = None) -> RatedRun:
        """Rate a run with a `score` from 0 to 1."""
        options = given(json=given(score=score, comment=comment), repeatable=True)
        return await self._wire.call(RatedRun, "POST /v1/runs/{}/feedback", run_id, **options)

    @many
    def list(
        self,
        *,
        agent: str | None = None,
        strategy: str | None = None,
        user: str | None = None,
        poor: bool | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[RatedRun, None]:
        """List rated runs, newest first. `poor` selects scores under 0.5."""
        query = given(agent=agent, strategy=strategy, user=user, poor=poor)
        return self._wire.pages(RatedRun, "GET /v1/feedback", limit=limit, **query)
