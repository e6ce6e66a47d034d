"""Invokes `sandbox`. That function changes nothing, so a lost request is safe to send again."""

import json
import os
from functools import cache
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from stepwell.errors import ToolError, Unavailable
from stepwell.host import SANDBOX_SECONDS, SandboxStopped
from stepwell.text import Json
from stepwell_functions.aws.services import new_client

_START_SECONDS = 10


def invoke(request: Json) -> Json:
    payload = json.dumps(request, ensure_ascii=False).encode()
    try:
        reply = _client().invoke(FunctionName=os.environ["STEPWELL_SANDBOX"], Payload=payload)
        body: Json = json.load(reply["Payload"])
    except (BotoCoreError, ClientError) as error:
        if isinstance(error, ClientError) and _is_too_large(error):
            raise ToolError("The code and its input are over Lambda's limit of 6 MB.") from error
        raise Unavailable(f"The sandbox could not be reached: {error}") from error
    if reply.get("FunctionError"):
        raise SandboxStopped
    return body


def _is_too_large(error: Any) -> bool:
    return bool(error.response["ResponseMetadata"]["HTTPStatusCode"] == 413)


@cache
def _client() -> Any:
    retries = {"mode": "standard", "total_max_attempts": 2}
    return new_client("lambda", read_timeout=SANDBOX_SECONDS + _START_SECONDS, retries=retries)
