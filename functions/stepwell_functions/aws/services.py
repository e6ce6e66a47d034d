"""Calls AWS through botocore. `call` runs in a thread, and raises `AwsError` for any failure."""

import asyncio
import os
from functools import cache
from typing import Any

from stepwell.errors import Unavailable
from stepwell.text import Json


class AwsError(Unavailable):
    def __init__(self, operation: str, aws_code: str, reason: str) -> None:
        super().__init__(f"AWS did not do {operation}: {reason}")
        self.aws_code = aws_code


async def call(service: str, operation: str, **parameters: Any) -> Json:
    return await asyncio.to_thread(call_now, service, operation, **parameters)


def call_now(service: str, operation: str, **parameters: Any) -> Json:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        reply: Json = getattr(_client(service), operation)(**parameters)
    except ClientError as error:
        raise AwsError(operation, error.response["Error"]["Code"], str(error)) from error
    except BotoCoreError as error:
        raise AwsError(operation, "", str(error)) from error
    return reply


def presign_put(parameters: Json, seconds: int) -> str:
    from botocore.exceptions import BotoCoreError

    try:
        return str(_signer().generate_presigned_url("put_object", parameters, seconds))
    except BotoCoreError as error:
        raise AwsError("put_object", "", str(error)) from error


def presign_get(parameters: Json, seconds: int) -> str:
    from botocore.exceptions import BotoCoreError

    try:
        return str(_signer().generate_presigned_url("get_object", parameters, seconds))
    except BotoCoreError as error:
        raise AwsError("get_object", "", str(error)) from error


@cache
def _signer() -> Any:
    """Return the S3 client that signs URLs.

    Signature version 4 covers the content's length. The URL names the bucket's region, because a
    new bucket's global address redirects.
    """
    style = "path" if os.environ.get("AWS_ENDPOINT_URL") else "virtual"
    return new_client("s3", signature_version="s3v4", s3={"addressing_style": style})


def new_client(service: str, **options: Any) -> Any:
    from botocore.config import Config
    from botocore.session import Session

    from stepwell_functions.aws.descriptions import LOADER

    session = Session()
    session.register_component("data_loader", LOADER)
    return session.create_client(service, config=Config(connect_timeout=3, **options))


def read_description(service: str) -> None:
    """Load a service's API description ahead of its first call, with no credentials or network."""
    from botocore import UNSIGNED

    new_client(service, signature_version=UNSIGNED).close()


@cache
def _client(service: str) -> Any:
    """Return a client with short timeouts, since a caller's transaction may idle for only 20 s."""
    return new_client(
        service, read_timeout=4, retries={"mode": "standard", "total_max_attempts": 3}
    )
