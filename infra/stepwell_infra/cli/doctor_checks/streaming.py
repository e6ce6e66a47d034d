"""A stream is incremental if its first bytes arrive while its run can still be cancelled.

Behind a buffer that never happens, since the stream ends only with the run. But a fast run may also
end first, so the check is repeated with runs ahead of it in its session to hold the stream open.
"""

from stepwell.client import Run
from stepwell.errors import StepwellError
from stepwell.text import Json
from stepwell_infra.cli.doctor_checks.visit import Visit, new_session

FIX = (
    "Turn off response buffering and compression in any proxy or CDN in front of the API. "
    "API Gateway's integration must have the transfer mode STREAM."
)
RUNS_AHEAD = (0, 2, 8)
AMPLE_SECONDS = 3  # A run that lasted this long did not just outrun the network.


async def streaming(visit: Visit) -> str:
    for ahead in RUNS_AHEAD:
        request = visit.request(session=new_session())
        for _ in range(ahead):
            await visit.start(request)
        run = await _cancel_at_first_bytes(visit, request)
        if run.status == "cancelled":
            return "Events arrive while the run goes on."
        if _seconds(run) > AMPLE_SECONDS:
            break
    raise StepwellError(f"Nothing arrived until the run had ended. {FIX}")


async def _cancel_at_first_bytes(visit: Visit, request: Json) -> Run:
    run_id = (await visit.start(request)).id
    async with visit.http.stream("GET", f"v1/runs/{run_id}/events") as response:
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            async for _ in response.aiter_bytes():
                return await visit.client.runs.cancel(run_id)
    raise StepwellError(f"The reply was {response.status_code}, with no events. {FIX}")


def _seconds(run: Run) -> float:
    return ((run.finished_at or run.created_at) - run.created_at).total_seconds()
