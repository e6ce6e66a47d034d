"""Checks that events arrive incrementally, by cancelling a run when its first bytes arrive.

Behind a buffering proxy the cancellation always comes too late, because the stream is delivered
only when the run ends. A fast run may also end first, so the check is repeated with other runs
queued ahead of it in the same session.
"""

from stepwell.client import Run
from stepwell.errors import StepwellError
from stepwell.text import Json
from stepwell_infra.cli.doctor_checks.context import CheckContext, new_session

FIX = (
    "Turn off response buffering and compression in any proxy or CDN in front of the API. "
    "API Gateway's integration must have the transfer mode STREAM."
)
RUNS_AHEAD = (0, 2, 8)
# If a run lasted this long, its speed does not explain why no event arrived earlier.
AMPLE_SECONDS = 3


async def streaming(context: CheckContext) -> str:
    for ahead in RUNS_AHEAD:
        request = context.request(session=new_session())
        for _ in range(ahead):
            await context.start(request)
        run = await _cancel_at_first_bytes(context, request)
        if run.status == "cancelled":
            return "Events arrive while the run goes on."
        if _seconds(run) > AMPLE_SECONDS:
            break
    raise StepwellError(f"Nothing arrived until the run had ended. {FIX}")


async def _cancel_at_first_bytes(context: CheckContext, request: Json) -> Run:
    run_id = (await context.start(request)).id
    async with context.http.stream("GET", f"v1/runs/{run_id}/events") as response:
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            async for _ in response.aiter_bytes():
                return await context.client.runs.cancel(run_id)
    raise StepwellError(f"The reply was {response.status_code}, with no events. {FIX}")


def _seconds(run: Run) -> float:
    return ((run.finished_at or run.created_at) - run.created_at).total_seconds()
