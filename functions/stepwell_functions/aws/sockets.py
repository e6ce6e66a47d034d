"""Sends to API Gateway's WebSocket connections. The stack gives botocore their endpoint."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stepwell.host import SocketGone
from stepwell.jobs import RelayJob
from stepwell_functions.aws.services import AwsError, call


async def send(socket: str, text: str) -> None:
    with _unless_gone():
        data = text.encode()
        await call("apigatewaymanagementapi", "post_to_connection", ConnectionId=socket, Data=data)


async def close(socket: str) -> None:
    with suppress(SocketGone), _unless_gone():
        await call("apigatewaymanagementapi", "delete_connection", ConnectionId=socket)


async def start_relay(job: RelayJob) -> None:
    """Invoke `websocket` directly. In `upkeep`'s queue, a relay would delay the watchdogs."""
    function, payload = os.environ["STEPWELL_WEBSOCKET"], json.dumps(job).encode()
    await call("lambda", "invoke", FunctionName=function, InvocationType="Event", Payload=payload)


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        if error.aws_code in ("GoneException", "410"):
            raise SocketGone from error
        raise
