"""Publishes the result of a run or a batch to EventBridge, a reply queue and CloudWatch."""

import json
import os
from datetime import datetime

from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from stepwell.text import Json
from stepwell_functions.aws.services import AwsError, call

MAX_BYTES = 250_000  # EventBridge takes 256 KB.


async def publish(run: Json, reply_to: str | None) -> None:
    body = _fitted(run | {"deployment": os.environ["STEPWELL_DEPLOYMENT"]})
    entry = {"Source": "stepwell", "DetailType": _detail_type(run), "Detail": body}
    entry["EventBusName"] = os.environ["STEPWELL_EVENT_BUS"]
    reply = await call("events", "put_events", Entries=[entry])
    if reply.get("FailedEntryCount"):
        failed = reply["Entries"][0]
        raise AwsError("put_events", failed["ErrorCode"], failed["ErrorMessage"])
    if reply_to:
        fifo = {"MessageGroupId": run["id"], "MessageDeduplicationId": run["id"]}
        options = fifo if reply_to.endswith(".fifo") else {}
        await call("sqs", "send_message", QueueUrl=reply_to, MessageBody=body, **options)
    if "counts" not in run:
        _measure(run)


def _detail_type(run: Json) -> str:
    if "counts" in run:  # Only a batch has counts.
        return "batch.paused" if run["status"] == "paused" else "batch.finished"
    return "run.finished"


def _fitted(run: Json) -> str:
    """Serialize the result. Fields that do not fit become null, and are listed in `omitted`."""
    long_fields = ("input", "output", "error", "attachments", "files")
    for field in sorted(long_fields, key=lambda field: -_size(run.get(field))):
        if _size(run) > MAX_BYTES:
            run = run | {field: None, "omitted": [*run.get("omitted", []), field]}
    return json.dumps(run, ensure_ascii=False)


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


def _measure(run: Json) -> None:
    metrics = EphemeralMetrics(namespace="Stepwell", service=os.environ["STEPWELL_DEPLOYMENT"])
    ended, began = (datetime.fromisoformat(run[at]) for at in ("finished_at", "created_at"))
    metrics.add_metric(f"Runs{run['status'].title()}", MetricUnit.Count, 1)
    metrics.add_metric("RunSeconds", MetricUnit.Seconds, (ended - began).total_seconds())
    metrics.add_metric("ModelDollars", MetricUnit.NoUnit, run["usage"]["usd"])
    metrics.flush_metrics()
