"""The `route` function, which chooses a run's agent.

It takes a ticket and returns it. The ticket is marked `undecided` if `step` must make the choice.
"""

from stepwell.routing.router import route
from stepwell.runs.lifecycle import unless_deleted
from stepwell.text import Json
from stepwell_functions.runtime import Context, Runtime, lambda_handler, logged, ticket_in


@logged
async def handle(runtime: Runtime, event: Json, context: Context) -> Json:
    async with unless_deleted(runtime, event["tenant"], event["run"]):
        if await route(runtime, ticket_in(event)):
            return {**event, "undecided": True}
    return event


handler = lambda_handler(handle)
