"""Reads and writes the stack's bucket, and the S3 prefixes that a project names."""

import asyncio
import os
from contextlib import closing

from stepwell.host import TRANSFER_SECONDS, UPLOAD_SECONDS, S3Object
from stepwell_functions.aws.services import AwsError, call, call_now, presign_get, presign_put


async def put(key: str, data: bytes) -> None:
    await call("s3", "put_object", Bucket=_bucket(), Key=key, Body=data)


async def get(key: str) -> bytes | None:
    return await asyncio.to_thread(_read, _bucket(), key)


async def delete(key: str) -> None:
    await call("s3", "delete_object", Bucket=_bucket(), Key=key)


async def delete_under(prefix: str) -> None:
    while objects := await _list(_bucket(), prefix, ""):
        keys = {"Objects": [{"Key": it["key"]} for it in objects], "Quiet": True}
        reply = await call("s3", "delete_objects", Bucket=_bucket(), Delete=keys)
        for error in reply.get("Errors", []):
            raise AwsError("delete_objects", error["Code"], error["Message"])


async def upload_url(key: str, size: int) -> str:
    parameters = {"Bucket": _bucket(), "Key": key, "ContentLength": size}
    return await asyncio.to_thread(presign_put, parameters, UPLOAD_SECONDS)


async def transfer_upload_url(key: str) -> str:
    return await asyncio.to_thread(presign_put, {"Bucket": _bucket(), "Key": key}, TRANSFER_SECONDS)


async def transfer_download_url(key: str) -> str:
    return await asyncio.to_thread(presign_get, {"Bucket": _bucket(), "Key": key}, TRANSFER_SECONDS)


async def list_elsewhere(bucket: str, prefix: str, after: str) -> list[S3Object]:
    return await _list(bucket, prefix, after)


async def get_elsewhere(bucket: str, key: str) -> bytes | None:
    return await asyncio.to_thread(_read, bucket, key)


async def put_result(bucket: str, key: str, data: bytes) -> None:
    await call(
        "s3", "put_object", Bucket=bucket, Key=key, Body=data, ContentType="application/json"
    )


def _bucket() -> str:
    return os.environ["STEPWELL_BUCKET"]


async def _list(bucket: str, prefix: str, after: str) -> list[S3Object]:
    """Return the next page that has objects. S3 may send an empty page that is not the last."""
    page = {"StartAfter": after} if after else {}
    while True:
        reply = await call("s3", "list_objects_v2", Bucket=bucket, Prefix=prefix, **page)
        if (found := reply.get("Contents", [])) or not reply.get("IsTruncated"):
            return [S3Object(key=it["Key"], etag=it["ETag"], size=it["Size"]) for it in found]
        page = {"ContinuationToken": reply["NextContinuationToken"]}


def _read(bucket: str, key: str) -> bytes | None:
    from botocore.exceptions import BotoCoreError

    try:
        with closing(call_now("s3", "get_object", Bucket=bucket, Key=key)["Body"]) as body:
            return bytes(body.read())
    except BotoCoreError as error:
        raise AwsError("get_object", "", str(error)) from error
    except AwsError as error:
        if error.aws_code == "NoSuchKey":
            return None
        raise
