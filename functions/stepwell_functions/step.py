"""Advances a run by one wave.

Takes a ticket, and returns it with `next` ("step" or "stop"), the `calls` to make first, and
`history`: an estimate, on the high side, of the events that this execution has used.

It also embeds for the other functions: given texts to `embed` and a `model`, it returns the fields
of `Embedded`. And it does the media tools' jobs, and first picks the agent for a ticket that is
`undecided`.
"""

import os

from stepwell.models.embeddings import embed_batch
from stepwell.project.config import Model
from stepwell.routing import input_checks
from stepwell.runs import lifecycle
from stepwell.runs.lifecycle import unless_deleted
from stepwell.text import Json
from stepwell.tools.builtin.media_jobs import make_media
from stepwell_functions.runtime import Context, Runtime, lambda_handler, logged, logger, ticket_in

EVENTS_PER_STEP = 15
EVENTS_PER_CALL = 12
MAX_CALLS_PER_STEP = 200  # The rest wait for the next, so that no wave can fill the history.


@logged
async def handle(runtime: Runtime, event: Json, context: Context) -> Json:
    if "media" in event:
        return await make_media(runtime.host, runtime.database, event)
    if "embed" in event:
        return vars(await embed_batch(Model(**event["model"]), event["embed"], runtime.host))
    async with unless_deleted(runtime, event["tenant"], event["run"]):
        return await _step(runtime, event, context)
    return {**ticket_in(event), "next": "stop", "calls": [], "history": 0}


async def _step(runtime: Runtime, event: Json, context: Context) -> Json:
    ticket, history = ticket_in(event), event.get("history", 0)
    if history > runtime.settings.max_history:
        await lifecycle.continue_afresh(runtime, ticket)
        return {**ticket, "next": "stop", "calls": [], "history": history}

    if event.get("undecided"):
        await input_checks.prepare(runtime, ticket)
    after = await runtime.stepper.step(ticket, context.get_remaining_time_in_millis() / 1000)
    calls = after.calls[:MAX_CALLS_PER_STEP]
    logger.debug("Stepped", next=after.what, calls=len(calls))
    history += EVENTS_PER_STEP + EVENTS_PER_CALL * len(calls)
    return {**ticket, "next": after.what, "calls": calls, "history": history}


handler = lambda_handler(handle)

if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
    from stepwell_functions.aws.snapshot import prepare

    prepare()
