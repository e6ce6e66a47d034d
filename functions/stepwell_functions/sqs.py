"""Handles a batch of SQS messages, and returns only the failed ones to their queue.

Powertools' batch processor does not fit: it starts an event loop of its own, and handlers are
already inside one.
"""

from collections.abc import Awaitable, Callable

from stepwell.errors import StepwellError
from stepwell.text import Json
from stepwell_functions.runtime import logger


async def each_message(event: Json, handle: Callable[[Json], Awaitable[object]]) -> Json:
    """Handle each record in turn, and return Lambda's partial batch response.

    On a FIFO queue, the messages that follow a failed one in its group are returned too, which
    keeps their order.
    """
    failed: list[str] = []
    held: set[str | None] = set()
    for record in event["Records"]:
        group = record.get("attributes", {}).get("MessageGroupId")
        if group in held or not await _handled(record, handle):
            failed.append(record["messageId"])
            if record.get("eventSourceARN", "").endswith(".fifo"):
                held.add(group)
    return {"batchItemFailures": [{"itemIdentifier": id} for id in failed]}


async def _handled(record: Json, handle: Callable[[Json], Awaitable[object]]) -> bool:
    try:
        await handle(record)
    except StepwellError as error:
        logger.error("A message failed", message_id=record["messageId"], reason=error.message)
    except Exception as error:
        logger.exception("A message failed", message_id=record["messageId"], reason=repr(error))
    else:
        return True
    return False
