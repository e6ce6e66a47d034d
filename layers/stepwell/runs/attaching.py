"""A run's attachments are read before its first step, or else the run fails and says why."""

from stepwell.errors import RequestError
from stepwell.host import Ticket
from stepwell.memory.attachments.intake import drop_uploads, read_all
from stepwell.runs import lifecycle
from stepwell.runs.lifecycle import Ending
from stepwell.runs.platform import Platform


async def read_attachments(platform: Platform, ticket: Ticket) -> None:
    """A worker that dies leaves the run `unread`, so its watchdog sends it here again."""
    scope, refusal = platform.database.tenant(ticket["tenant"]), None
    try:
        await read_all(platform.host, scope, ticket["run"])
    except RequestError as error:
        refusal = error
    async with scope.transaction() as tx:
        run = await lifecycle.lock(tx, ticket["run"])
        if not run["unread"] or not lifecycle.is_current(run, ticket):
            return
        await tx.rows("UPDATE runs SET unread = false WHERE id = %s", run["id"])
        if refusal:
            await lifecycle.finish(platform, tx, run["id"], Ending.failure(refusal))
    if not run["batch"]:  # It keeps them for another run of the item, until one succeeds.
        await drop_uploads(platform.host, scope, run)
