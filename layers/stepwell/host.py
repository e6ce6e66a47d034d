"""The one port through which functions reach their surroundings. AWS and a laptop each fill it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict

from stepwell.jobs import Job, RelayJob, Ticket
from stepwell.text import Json
from stepwell.timetable import Timetable

Report = Callable[[Json], Awaitable[None]]  # Takes news of a call that is under way.

SANDBOX_SECONDS = 30  # After which `sandbox` is stopped, whatever its code is doing.
UPLOAD_DAYS = 7  # For which one is kept: as long as a queue keeps the job that would read it.
UPLOAD_SECONDS = 3600  # For which an upload's URL is good.


class S3Object(TypedDict):
    key: str
    etag: str
    size: int


@dataclass(frozen=True)
class Notice:
    event: str
    channel: str
    kind: str  # slack, email or sns.
    request: Json  # As that service takes it.
    secret: str | None  # The name of the one that holds Slack's URL.


class NoticeRefused(Exception):
    def __init__(self, why: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(why)
        self.status, self.retry_after = status, retry_after


class ToolboxLost(Exception):
    """The toolbox died or went silent with a request in hand, which may have taken effect."""


class SocketGone(Exception):
    """The WebSocket's client has left."""


class SandboxStopped(Exception):
    """`sandbox` ran out of time or memory, or crashed. It can have changed nothing."""


class Host(Protocol):
    async def launch(self, ticket: Ticket, *, route: bool) -> None:
        """Start the execution, at `route` or else at `step`. Launching it twice is harmless."""

    async def enqueue(self, job: Job, delay: float = 0) -> None:
        """Hand `upkeep` a job, at least once and no sooner than `delay` seconds from now."""

    async def keep_schedule(self, tenant: str, name: str, timetable: Timetable | None) -> None:
        """Hand `trigger` a `tick` at each of these times, at least once. None stops it."""

    async def publish(self, message: Json, reply_to: str | None) -> None:
        """Tell the outside world that a run or a batch has come to rest, at least once."""

    async def toolbox(self, request: Json, timeout: float, report: Report | None = None) -> Json:
        """Invoke `toolbox` exactly once. A host that hears of its progress tells `report`.

        Raises `ToolboxLost` if the request may have run, and `Unavailable` if it surely did not.
        """

    async def clear_toolbox_log(self) -> None:
        """Delete what tools have printed, where that is possible. It may quote an erased user."""

    async def sandbox(self, request: Json) -> Json:
        """Invoke `sandbox`. Raises `SandboxStopped`, or `Unavailable` if it was not reached."""

    async def invoke_function(self, arn: str, event: Json, timeout: float) -> Any:
        """Invoke a Lambda function exactly once. Raises as a tool's adapter does."""

    async def secret(self, name: str) -> str | None:
        """A provider's key, or the value of a project's `${NAME}`."""

    async def apply_guardrail(self, request: Json) -> Json:
        """Bedrock's ApplyGuardrail. Raises `Unavailable`."""

    async def token_key(self) -> str:
        """What OAuth tokens and contexts are encrypted with. It is never in the database."""

    async def api_url(self) -> str:
        """Where a browser reaches the API."""

    async def socket_url(self) -> str:
        """Where a client opens a WebSocket."""

    async def send_to_socket(self, socket: str, text: str) -> None:
        """One frame. Raises `SocketGone` or `Unavailable`."""

    async def close_socket(self, socket: str) -> None:
        """It need not be open."""

    async def start_relay(self, job: RelayJob) -> None:
        """Hand `websocket` the job, at least once, and don't wait for it."""

    async def local_model(self, repo: str) -> str:
        """The OpenAI-wire base URL that serves `local/REPO`, once that model is ready."""

    async def local_embedder(self, repo: str) -> str:
        """The same, for an embedding model."""

    async def embed(self, model: Json, texts: Sequence[str]) -> Json:
        """Have `step` embed one batch. Returns the fields of `Embedded`. Raises `Unavailable`."""

    async def make_media(self, job: Json) -> Json:
        """Have `step` draw or transcribe, exactly once. Raises as `toolbox` does."""

    async def put_file(self, key: str, data: bytes) -> None:
        """Keep a file that is too big for a row. Keys under `uploads/` may go after a week."""

    async def get_file(self, key: str) -> bytes | None: ...

    async def delete_file(self, key: str) -> None:
        """It need not be there."""

    async def delete_files(self, prefix: str) -> None: ...

    async def upload_url(self, key: str, size: int) -> str:
        """Where a client with no API key may PUT this file, of exactly this size."""

    async def list_s3(self, bucket: str, prefix: str, after: str = "") -> list[S3Object]:
        """A page of a prefix that the project names, in order of key. It is empty at the end."""

    async def send_notice(self, notice: Notice) -> None:
        """One attempt. Raises `NoticeRefused`."""

    async def put_s3(self, bucket: str, key: str, data: bytes) -> None:
        """A result, as JSON, under a prefix that the project names."""

    async def get_s3(self, bucket: str, key: str) -> bytes | None: ...
