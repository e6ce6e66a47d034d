"""Invokes `toolbox` or `tool` once, and tells a call that did not run from one that may have."""

import json
import math
import os
import time
from functools import cache
from typing import Any

from botocore import exceptions

from stepwell.errors import Throttled, ToolError, Unavailable
from stepwell.host import ToolboxLost
from stepwell.jobs import ClaimedCall
from stepwell.text import Json
from stepwell_functions.aws.services import new_client

START_SECONDS = 25  # This is added to the tool's own timeout, to allow for a cold start.
LOADING_ATTEMPTS = 30
_REUSE_SECONDS = 30
_last_used: dict[int, float] = {}


def invoke(request: Json, timeout: float) -> Json:
    """Invoke the toolbox. One that is still loading its packages has not begun the request."""
    function = os.environ["STEPWELL_TOOLBOX"]
    # A claimed call must end within its lease, so the state machine makes its next attempt.
    is_claimed = request.get("action") in ("approval", "call", "call_code", "call_server")
    for _ in range(1 if is_claimed else LOADING_ATTEMPTS):
        reply = _invoke("toolbox", function, request | {"timeout": timeout}, timeout)
        if "load_failure" in reply:
            raise Unavailable(reply["load_failure"])
        if "is_loading" not in reply:
            return reply
    raise Throttled("The toolbox is still loading the project's packages.")


def invoke_tool(request: ClaimedCall, timeout: float) -> Json:
    return _invoke("tool function", os.environ["STEPWELL_TOOL"], dict(request), timeout)


def _invoke(name: str, function: str, request: Json, timeout: float) -> Json:
    payload = json.dumps(request, ensure_ascii=False).encode()
    try:
        client = _fresh_client(math.ceil(timeout + START_SECONDS))
        reply = client.invoke(FunctionName=function, Payload=payload)
        body: Json = json.load(reply["Payload"])
    except exceptions.ClientError as error:
        raise _refusal(name, error) from error
    except (exceptions.ConnectTimeoutError, exceptions.EndpointConnectionError) as error:
        raise Unavailable(f"The {name} could not be reached: {error}") from error
    except exceptions.BotoCoreError as error:
        raise ToolboxLost(f"the {name} did not answer within {timeout:g} seconds") from error
    if reply.get("FunctionError"):
        cause = body.get("errorType", "an error")
        raise ToolboxLost(f"the {name} crashed or passed its timeout of {timeout:g} s ({cause})")
    return body


def _refusal(name: str, error: Any) -> Exception:
    code = error.response["Error"]["Code"]
    if code == "RequestTooLargeException":
        return ToolError("The arguments and the run's context are over Lambda's limit of 6 MB.")
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    if status == 429:
        return Throttled(f"Lambda did not start the {name}: {error}")
    # Each 502 that Lambda names is a reason why no environment could be made ready.
    if status < 500 or (status == 502 and code.endswith("Exception")):
        return Unavailable(f"Lambda did not start the {name}: {error}")
    return ToolboxLost(f"Lambda failed ({code})")


def _fresh_client(seconds: int) -> Any:
    """Return a client, after closing its connections if they have been idle for long.

    A connection that died while this function was frozen would make the call look lost.
    """
    client = _client(seconds)
    if time.time() - _last_used.get(seconds, 0) > _REUSE_SECONDS:
        client.close()
    _last_used[seconds] = time.time()
    return client


@cache
def _client(seconds: int) -> Any:
    no_retries = {"total_max_attempts": 1}
    return new_client("lambda", read_timeout=seconds, retries=no_retries)
