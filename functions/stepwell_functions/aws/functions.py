"""Invokes a tenant's tool that is a Lambda function, on a new connection and with no retry."""

import json
from contextlib import closing
from typing import Any

from botocore import exceptions

from stepwell.errors import Throttled, ToolError
from stepwell.host import ToolboxLost
from stepwell.text import Json
from stepwell_functions.aws.services import new_client

_NEVER_SENT = (
    exceptions.ConnectTimeoutError,
    exceptions.EndpointConnectionError,
    exceptions.NoCredentialsError,
    exceptions.ParamValidationError,
)


def invoke(arn: str, event: Json, timeout: float) -> Any:
    options = {"region_name": arn.split(":")[3], "retries": {"total_max_attempts": 1}}
    try:
        with closing(new_client("lambda", read_timeout=timeout, **options)) as client:
            reply = client.invoke(FunctionName=arn, Payload=json.dumps(event).encode())
            answer = _parsed(reply["Payload"].read().decode(errors="replace"))
    except exceptions.ClientError as error:
        raise _refusal(error) from error
    except _NEVER_SENT as error:
        raise ToolError(f"The function was not invoked: {error}") from error
    except exceptions.BotoCoreError as error:
        raise ToolboxLost(f"the function gave no answer within {timeout:g} seconds") from error
    if reply.get("FunctionError"):
        raise _failure(answer if isinstance(answer, dict) else {})
    return answer


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # A custom runtime may answer with anything.
        return text


def _refusal(error: Any) -> Exception:
    code = error.response["Error"]["Code"]
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    if status == 429:
        return Throttled("Lambda is throttling the function.")
    if status < 500 or (status == 502 and code.endswith("Exception")):
        return ToolError(f"Lambda did not start the function ({code}).")
    return ToolboxLost(f"Lambda failed ({code})")


def _failure(answer: Json) -> Exception:
    """Classify a function's error. A timeout or a crash leaves the outcome unknown."""
    kind = str(answer.get("errorType", "Sandbox.Timedout"))
    if kind.startswith(("Sandbox.", "Runtime.ExitError", "Runtime.OutOfMemory")):
        return ToolboxLost(f"the function crashed or passed its timeout ({kind})")
    return ToolError(f"{kind}: {answer.get('errorMessage', '')}")
