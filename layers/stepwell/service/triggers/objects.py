"""Starts a background run for each new S3 object under a trigger's prefix, with it attached."""

import logging

from stepwell.project.sections.triggers import Trigger
from stepwell.runs.platform import Platform
from stepwell.service.triggers.causes import (
    Cause,
    queue_url,
    run_caused_by,
    run_request,
    start_once,
)
from stepwell.service.triggers.envelopes import Message
from stepwell.service.triggers.queues import mapped, tenant_named
from stepwell.text import Json

log = logging.getLogger(__name__)


async def receive(platform: Platform, name: str, trigger: Trigger, message: Message) -> None:
    """Start the object's run. The run fetches the file, so a bad file fails only that run."""
    s3 = message.s3
    if not (s3 and trigger.s3 and "Created" in s3["event"] and trigger.s3.takes(s3["uri"])):
        log.debug("Message ignored: it tells of no file to take", extra={"trigger": name})
        return
    if await run_caused_by(platform, cause := Cause(f"bucket/{name}", (message.id,))):
        return
    fields = _fields(trigger, message, s3)
    tenant = tenant_named(fields.pop("tenant", None))
    reply_to = queue_url(queue) if (queue := fields.pop("reply_to", None)) else None
    await start_once(platform, cause, tenant, run_request(fields), reply_to, own_files=True)


def _fields(trigger: Trigger, message: Message, s3: Json) -> Json:
    fields: Json = {"input": "Process the attached file."} | mapped(trigger, vars(message))
    return fields | {
        "attachments": [{"name": _file_name(s3["key"]), "s3": s3["uri"]}],
        "context": fields.get("context", {}) | {"s3": s3},
        "output_schema": trigger.output_schema,
        "background": True,
    }


def _file_name(key: str) -> str:
    name = "".join(it if it.isprintable() else " " for it in key.rpartition("/")[2])
    return name[-255:].strip() or "file"
