"""Makes each cause, such as a queue message or a schedule's tick, start exactly one run.

A cause that is delivered again finds its first run, even if the project has changed since.
"""

import hashlib
import json
import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from psycopg.errors import UniqueViolation
from pydantic import ValidationError

from stepwell.errors import Conflict, Forbidden, RequestError
from stepwell.project.config import ProjectConfig
from stepwell.project.validation_errors import describe_errors
from stepwell.runs.messages import Sender
from stepwell.runs.platform import Platform
from stepwell.runs.start import RunRequest, start
from stepwell.store.database import NOBODY
from stepwell.store.used_keys import KeyUsed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cause:
    source: str  # A queue or a schedule.
    id: tuple[Any, ...]

    @property
    def key(self) -> str:
        """The run's idempotency key. `source_of`, in SQL, reads the first line back."""
        return f"{self.source}\n{hashlib.sha256(json.dumps(self.id).encode()).hexdigest()}"


async def run_caused_by(platform: Platform, cause: Cause) -> str | None:
    """Return the id of the run that a cause started, or None if it has started none.

    Raises KeyUsed if that run has since been deleted.
    """
    everyone = platform.database.tenant(NOBODY)
    if not (row := await everyone.row("SELECT * FROM run_caused_by(%s)", cause.key)):
        if await everyone.value("SELECT is_cause_used(%s)", cause.key):
            log.info("Run was started before, and has been deleted", extra={"source": cause.source})
            raise KeyUsed
        return None
    log.info("Run was started before", extra={**row, "source": cause.source})
    return str(row["run"])


async def start_once(
    platform: Platform,
    cause: Cause,
    tenant: str,
    request: RunRequest,
    reply_to: str | None,
    *,
    own_files: bool = False,
    sender: Sender | None = None,
    spares_waiting: bool = False,
    requested_by: Collection[str] = (),
) -> str:
    try:
        run = await start(
            platform,
            tenant,
            request,
            idempotency_key=cause.key,
            reply_to=reply_to,
            own_files=own_files,
            sender=sender,
            spares_waiting=spares_waiting,
            requested_by=requested_by,
        )
    except (Conflict, UniqueViolation):
        # Another worker may have started a run for the same cause.
        if twin := await run_caused_by(platform, cause):
            return twin
        raise
    log.info("Run started", extra={"tenant": tenant, "run": run, "source": cause.source})
    return run


def run_request(fields: dict[str, Any]) -> RunRequest:
    try:
        return RunRequest.model_validate(fields)
    except ValidationError as invalid:
        raise RequestError(" ".join(describe_errors(RunRequest, invalid))[:2000]) from None


def reply_url(config: ProjectConfig, queue: Any) -> str | None:
    """The URL of a queue that results may go to, given its ARN or its URL."""
    if queue is None:
        return None
    for arn in config.reply_queues:
        if queue in (arn, queue_url(arn)):
            return queue_url(arn)
    raise Forbidden("reply_to: add this queue's ARN to reply_queues in stepwell.yaml.")


def queue_url(arn: str) -> str:
    _, partition, _, region, account, name = arn.split(":")
    domain = "amazonaws.com.cn" if partition == "aws-cn" else "amazonaws.com"
    return f"https://sqs.{region}.{domain}/{account}/{name}"
