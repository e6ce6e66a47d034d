"""Checks that a message sent to the request queue starts a run, found by its unique session."""

import asyncio
import json
import re

from stepwell.errors import StepwellError
from stepwell_infra.cli.doctor_checks.basics import POLL_SECONDS
from stepwell_infra.cli.doctor_checks.context import CheckContext, Skipped
from stepwell_infra.cli.hosts.deployment import Service, find_deployment
from stepwell_infra.cli.project import setting

FIX = (
    "Look in the dead-letter queue and the trigger function's log. "
    "A backlog also delays a message, and so does the cap on runs in flight."
)


async def queue(context: CheckContext) -> str:
    url = context.queue_url or await asyncio.to_thread(_default_queue, context)
    request = context.request() | {"tenant": context.tenant}
    await asyncio.to_thread(_send, url, request)
    while not (runs := await context.items("v1/runs", session=request["session"])):
        await asyncio.sleep(POLL_SECONDS)
    context.started.append(runs[0]["id"])
    return f"A message started {runs[0]['id']}."


def _default_queue(context: CheckContext) -> str:
    """Return the stack's queue URL, provided that the stack is the deployment being checked.

    Otherwise the message would start a run in another deployment.
    """
    url = context.http.base_url
    if url.host in ("localhost", "127.0.0.1", "::1", "0.0.0.0"):
        raise Skipped("A local host has no queue.")
    try:
        deployment = find_deployment(context.root, context.stage)
    except StepwellError as error:
        raise Skipped(f"Give --stage or --queue-url. {error}") from None
    if deployment.outputs.get("Url", "").rstrip("/") != str(url).rstrip("/"):
        raise Skipped(f"Give --stage or --queue-url, since {deployment.name} has another URL.")
    return deployment.output("QueueUrl")


def _send(url: str, request: dict[str, str]) -> None:
    named = re.match(r"https://sqs\.([a-z0-9-]+)\.", url)
    session = request["session"]
    order = {"MessageGroupId": session, "MessageDeduplicationId": session}
    Service("sqs", named[1] if named else setting("AWS_REGION")).call(
        "send_message",
        QueueUrl=url,
        MessageBody=json.dumps(request),
        **(order if url.endswith(".fifo") else {}),
    )
