"""Sends a media tool's job to `step`. It is never retried, since each attempt costs money."""

import json
import os
from functools import cache
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from stepwell.errors import Unavailable
from stepwell.host import ToolboxLost
from stepwell.text import Json
from stepwell_functions.aws.services import new_client


def hand_to_step(job: Json) -> Json:
    payload = json.dumps({**job, "request": "media"}).encode()
    try:
        reply = _client().invoke(FunctionName=os.environ["STEPWELL_STEP"], Payload=payload)
        body: Json = json.load(reply["Payload"])
    except ClientError as error:
        raise Unavailable(f"step did not take the call: {error}") from error
    except BotoCoreError as error:
        raise ToolboxLost(f"step did not answer: {error}") from error
    if reply.get("FunctionError"):
        raise ToolboxLost(f"step crashed ({body.get('errorType')})")
    return body


@cache
def _client() -> Any:
    return new_client("lambda", read_timeout=280, retries={"total_max_attempts": 1})
