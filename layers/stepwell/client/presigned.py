"""Uploads to and downloads from presigned URLs, with an HTTP client that has no API key."""

import httpx

from stepwell.client.connecting import TIMEOUT
from stepwell.client.failures import Backoff
from stepwell.errors import StepwellError, Unavailable


async def put(url: httpx.URL, data: bytes) -> None:
    await _send("PUT", url, action="upload", content=data)


async def get(url: httpx.URL) -> bytes:
    return (await _send("GET", url, action="download")).content


async def _send(
    method: str, url: httpx.URL, *, action: str, content: bytes | None = None
) -> httpx.Response:
    backoff = Backoff()
    # Only the local host uses plain HTTP, and it must not be reached through a proxy.
    async with httpx.AsyncClient(timeout=TIMEOUT, trust_env=url.scheme == "https") as http:
        while True:
            try:
                response = await http.request(method, url, content=content)
            except httpx.RequestError as error:
                await backoff.pause_or_raise(error)
                continue
            if response.is_success:
                return response
            refusal = f"{url.host} answered the {action} with {response.status_code}."
            if not response.is_server_error:
                raise StepwellError(refusal, code=f"{action}_refused")
            await backoff.pause(Unavailable(refusal))
