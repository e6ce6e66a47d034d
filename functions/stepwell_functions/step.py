"""The `step` function, which advances a run until it needs a tool call or has to stop.

The state machine sends a ticket. The reply is that ticket with three more fields: `next` ("step" or
"stop"), the `calls` to make first, and `history`, a high estimate of the events that this execution
has used. If the ticket is marked `undecided`, its input is checked and its agent is chosen first.

Other functions send requests that name their type in `request`. See `step_requests`.
"""

import os

from stepwell.routing.semantic import finish_routing
from stepwell.runs import lifecycle
from stepwell.runs.lifecycle import unless_deleted
from stepwell.text import Json
from stepwell_functions import step_requests
from stepwell_functions.runtime import Context, Runtime, lambda_handler, logged, logger, ticket_in

EVENTS_PER_STEP = 15
EVENTS_PER_CALL = 12
# Further calls wait for the next step, so that one step cannot fill the execution's history.
MAX_CALLS_PER_STEP = 200


@logged
async def handle(runtime: Runtime, event: Json, context: Context) -> Json:
    if "request" in event:
        return await step_requests.BY_TYPE[event["request"]](runtime, event)
    if "epoch" not in event:  # Every ticket has an epoch.
        return await step_requests.untyped(runtime, event)
    async with unless_deleted(runtime, event["tenant"], event["run"]):
        return await _step(runtime, event, context)
    return {**ticket_in(event), "next": "stop", "calls": [], "history": 0}


async def _step(runtime: Runtime, event: Json, context: Context) -> Json:
    ticket, history = ticket_in(event), event.get("history", 0)
    if history > runtime.settings.max_history:
        await lifecycle.continue_afresh(runtime, ticket)
        return {**ticket, "next": "stop", "calls": [], "history": history}

    if event.get("undecided"):
        await finish_routing(runtime, ticket)
    after = await runtime.stepper.step(ticket, context.get_remaining_time_in_millis() / 1000)
    calls = after.calls[:MAX_CALLS_PER_STEP]
    logger.debug("Stepped", next=after.what, calls=len(calls))
    history += EVENTS_PER_STEP + EVENTS_PER_CALL * len(calls)
    return {**ticket, "next": after.what, "calls": calls, "history": history}


handler = lambda_handler(handle)

if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
    from stepwell_functions.aws.snapshot import prepare

    prepare()
