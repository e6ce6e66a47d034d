"""The `tool` function, which makes one tool call. It takes a ticket and the `call`'s key.

The state machine sends just that. A step that has already claimed the call adds its `claim`, and
gets back the `settlement` that it is to store, if there is one.
"""

from typing import cast

from stepwell.engine.tool_call import make_call, make_claimed_call
from stepwell.features.guardrails import check_tool_result
from stepwell.jobs import ClaimedCall
from stepwell.runs.lifecycle import unless_deleted
from stepwell.text import Json
from stepwell_functions.runtime import Context, Runtime, lambda_handler, logged, logger, ticket_in


@logged
async def handle(runtime: Runtime, event: Json, context: Context) -> Json:
    async with unless_deleted(runtime, event["tenant"], event["run"]):
        if "claim" in event:
            request = cast(ClaimedCall, event)
            settlement = await make_claimed_call(runtime, request, after_call=[check_tool_result])
            return {"settlement": settlement and settlement.to_json()}
        await make_call(runtime, ticket_in(event), event["call"], after_call=[check_tool_result])
    logger.debug("Called")
    return {}


handler = lambda_handler(handle)
