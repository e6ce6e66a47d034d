"""The messages that functions send each other. They carry ids, and never a run's contents.

A message may still be in a queue when a new release reads it, so their fields are never renamed.
"""

from typing import Literal, NotRequired, TypedDict

from stepwell.text import Json
from stepwell.timetable import Timetable


class Ticket(TypedDict):
    """Names one execution of a run. Only the run's latest epoch may work on it."""

    tenant: str
    run: str
    epoch: int


class WatchJob(Ticket):
    job: Literal["watch"]
    trouble: NotRequired[str]  # Set by an execution that has given up.


class ExpireJob(TypedDict):
    job: Literal["expire"]
    tenant: str
    run: str


class FollowUpJob(TypedDict):
    job: Literal["follow_up"]
    tenant: str
    run: str


class ExportTraceJob(TypedDict):
    job: Literal["export_trace"]
    tenant: str
    run: str
    failures: int


class DeliverJob(TypedDict):
    job: Literal["deliver"]
    tenant: str
    delivery: str
    turn: int  # Only the job with the delivery's latest counts.


class ListToolsJob(TypedDict):
    job: Literal["list_tools"]
    revision: int
    source: str


class IngestJob(TypedDict):
    job: Literal["ingest"]
    tenant: str


class EmbedToolsJob(TypedDict):
    job: Literal["embed_tools"]
    tenant: str
    revision: int
    tools: list[str]  # Patterns, as an agent has them.
    failures: NotRequired[int]


class IndexPassagesJob(TypedDict):
    job: Literal["index_passages"]
    tenant: str
    id: str  # Holds the tenant's lease, and passes to the job that carries on.
    failures: int


class WakeRelaysJob(TypedDict):
    job: Literal["wake_relays"]
    tenant: str
    run: str


class RelayJob(TypedDict):
    """For `websocket`: send this run's events to this socket."""

    tenant: str
    run: str
    socket: str
    holder: str | None  # What the subscription is held by, if it is held for this job.


class FeedJob(TypedDict):
    job: Literal["feed"]
    tenant: str
    batch: str
    failures: int


class SweepJob(TypedDict):
    job: Literal["sweep"]
    due: str  # What the timer was set to.


Job = (
    IndexPassagesJob
    | EmbedToolsJob
    | WatchJob
    | FollowUpJob
    | FeedJob
    | ExportTraceJob
    | DeliverJob
    | IngestJob
    | ExpireJob
    | SweepJob
    | WakeRelaysJob
    | ListToolsJob
)

# These keep runs moving, and are quick. Every other job may be slow, and must not hold them up.
URGENT_JOBS = ("watch", "expire", "wake_relays", "follow_up")


def tick(tenant: str, name: str, timetable: Timetable, time: str) -> Json:
    """The message that says a schedule is due. `time` is when it was due, not when it was sent."""
    version = timetable.version
    return {
        "stepwell": "tick",
        "tenant": tenant,
        "schedule": name,
        "version": version,
        "time": time,
    }
