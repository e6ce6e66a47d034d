"""The `websocket` function, which takes API Gateway's WebSocket events and relay jobs."""

import json
from functools import cache
from typing import cast

from stepwell.access.keyring import Keyring
from stepwell.jobs import RelayJob
from stepwell.runs.events import Relay
from stepwell.service.sockets.dispatcher import Dispatcher
from stepwell.service.sockets.outgoing import problem_of
from stepwell.text import Json
from stepwell_functions.aws.secrets import read_secret
from stepwell_functions.runtime import Context, Runtime, lambda_handler, logged

_OK = {"statusCode": 200}


async def answer(dispatcher: Dispatcher, event: Json) -> Json:
    """Handle one event, on either host. Replies are pushed, since one may take several frames."""
    match event:
        case {"requestContext": {"eventType": "CONNECT", "connectionId": socket}}:
            return await _connect(dispatcher, socket, event)
        case {"requestContext": {"eventType": "MESSAGE", "connectionId": socket}}:
            await dispatcher.receive(socket, event.get("body") or "")
        case {"socket": _}:
            await dispatcher.forward(cast(RelayJob, event))
    return _OK


async def _connect(dispatcher: Dispatcher, socket: str, event: Json) -> Json:
    headers = {name.lower(): value for name, value in (event.get("headers") or {}).items()}
    scheme, _, key = headers.get("authorization", "").partition(" ")
    token = (event.get("queryStringParameters") or {}).get("token")
    try:
        bearer = key.strip() if scheme.lower() == "bearer" else None
        await dispatcher.connect(socket, key=bearer, token=token)
    except Exception as error:
        problem = problem_of(error)
        return {"statusCode": problem["status"], "body": json.dumps(problem)}
    return _OK


@logged
async def handle(runtime: Runtime, event: Json, context: Context) -> Json:
    return await answer(_dispatcher(runtime, read_secret("STEPWELL_OWNER_KEY_SECRET")), event)


@cache
def _dispatcher(runtime: Runtime, owner_key: str) -> Dispatcher:
    return Dispatcher(runtime, Keyring(runtime.database, [owner_key]), Relay(runtime))


handler = lambda_handler(handle)
