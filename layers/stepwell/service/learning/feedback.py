"""Stores and lists people's ratings of runs. A new rating of a run replaces the old."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from stepwell.errors import Conflict
from stepwell.runs.platform import Platform
from stepwell.runs.row import read_run
from stepwell.runs.views import FeedbackView, no_such_run
from stepwell.service.learning.precedents import note_rated
from stepwell.store.database import Scope
from stepwell.store.pages import Page, newest_first
from stepwell.text import clean_json

_KEEP = """
    INSERT INTO feedback (run, score, comment) VALUES (%s, %s, %s)
    ON CONFLICT (run) DO UPDATE
    SET score = excluded.score, comment = excluded.comment, updated_at = now()
"""
_RATED = """
    SELECT f.run, score, comment, updated_at, agent, answered_by AS strategy,
        nullif(user_id, '') AS user
    FROM feedback f JOIN runs r ON r.id = f.run
"""


class NewFeedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    score: float = Field(ge=0, le=1, strict=True, description="From 0, useless, to 1.")
    comment: Annotated[str | None, Field(max_length=10_000), BeforeValidator(clean_json)] = None


class RatedRun(FeedbackView):
    run: str
    agent: str | None
    strategy: str | None
    user: str | None


async def give(platform: Platform, scope: Scope, run_id: str, feedback: NewFeedback) -> RatedRun:
    revision = await platform.definitions.latest(scope.name)
    async with scope.transaction() as tx:
        if not (run := await read_run(tx, run_id, for_update=True)):
            raise no_such_run(run_id)
        if not run["finished_at"]:
            problem = f"{run_id} is still {run['status']}. Give feedback once it has ended."
            raise Conflict(problem, code="run_unfinished")
        await tx.rows(_KEEP, run_id, feedback.score, feedback.comment or "")
        await note_rated(platform.host, revision, tx, run)
        rated = await tx.row(f"{_RATED} WHERE f.run = %s", run_id)
    return RatedRun.model_validate(rated)


async def list_feedback(
    scope: Scope,
    *,
    agent: str | None = None,
    agents: list[str] | None = None,
    strategy: str | None = None,
    user: str | None = None,
    poor: bool | None = None,
    cursor: str | None = None,
    limit: int = 50,
) -> Page[RatedRun]:
    filters = {"agent": agent, "answered_by": strategy, "user_id": user, "(score < 0.5)": poor}
    return await newest_first(
        scope,
        RatedRun,
        _RATED,
        {**filters, "within_reach(r, %s::text[])": agents},
        by="f.run",
        cursor=cursor,
        limit=limit,
    )
