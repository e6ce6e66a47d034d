"""Signs requests with AWS SigV4, using the function's role or the local AWS profile."""

import asyncio
import hashlib
import re
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.session import Session

from stepwell.errors import StepwellError
from stepwell.project.sections.auth import Auth
from stepwell.tools.auth.flow import Authorization, Flow, Request

_REGION = re.compile(r"\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:[\w-]+\.)?(?:amazonaws\.com|\w+\.aws)")


class SigV4(Authorization):
    def __init__(self, auth: Auth, url: str, region: str) -> None:
        super().__init__(url, auth.model_dump_json())
        self._service, self._region = auth.service, region

    async def flow(self, request: Request) -> Flow:
        # AWS reads a `+` in a query as a space or as itself, depending on the service.
        if query := request.url.params.multi_items():
            request.url = request.url.copy_with(query=urlencode(query, quote_via=quote).encode())
        request.headers.update(await asyncio.to_thread(self._signed_headers, request))
        yield request

    def _signed_headers(self, request: Request) -> dict[str, str]:
        headers = {name: value for name, value in request.headers.items() if _is_signed(name)}
        headers["x-amz-content-sha256"] = hashlib.sha256(request.content).hexdigest()
        signed = AWSRequest(request.method, str(request.url), headers, request.content)
        signer = S3SigV4Auth if self._service == "s3" else SigV4Auth
        signer(_credentials(), self._service, self._region).add_auth(signed)
        return dict(signed.headers.items())


async def sigv4(auth: Auth, source: str, url: str) -> SigV4:
    try:
        await asyncio.to_thread(_credentials)
        region = auth.region or _region_of(url)
    except (BotoCoreError, ClientError) as error:
        raise _refusal(source, str(error).rstrip(".")) from None
    if not region:
        raise _refusal(source, "its region is not known. Set auth.region")
    return SigV4(auth, url, region)


def _is_signed(header: str) -> bool:
    """Return whether to sign a header. Other headers may be changed in transit."""
    return header in ("host", "content-type") or header.startswith("x-amz-")


def _region_of(url: str) -> str | None:
    named = _REGION.search(urlsplit(url).hostname or "")
    return named[1] if named else _session().get_config_variable("region")


def _credentials() -> Any:
    if not (credentials := _session().get_credentials()):
        raise NoCredentialsError
    return credentials.get_frozen_credentials()


@cache
def _session() -> Any:
    return Session()


def _refusal(source: str, why: str) -> StepwellError:
    return StepwellError(f"A request to {source!r} can't be signed: {why}.", code="not_authorized")
