"""Messages from SQS. One that fails goes back to its queue, and the rest do not."""

from collections.abc import Awaitable, Callable

from stepwell.errors import StepwellError
from stepwell.text import Json
from stepwell_functions.runtime import logger


async def each_message(event: Json, handle: Callable[[Json], Awaitable[object]]) -> Json:
    """On a FIFO queue, those that follow it in its group go back too, which keeps their order."""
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
