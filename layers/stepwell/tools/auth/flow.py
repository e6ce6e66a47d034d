"""The base class of each authorization method. It sends credentials only to the source's origin."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeAlias

import httpx
import httpx2

# httpx and httpx2 have requests and responses of the same shape, and a flow serves both.
Request: TypeAlias = Any
Response: TypeAlias = Any
Flow = AsyncGenerator[Request, Response]


class Authorization(httpx.Auth, httpx2.Auth, ABC):  # type: ignore[misc]
    """The `auth` of an HTTP client. Callers may share a connection if their `identity` is equal."""

    def __init__(self, url: str, identity: str) -> None:
        self.url, self.identity = url, identity

    def handles(self, response: Response) -> bool:
        """Return whether the flow will respond to this refusal itself, as by refreshing a token."""
        return False

    def credentials_in(self, request: Request) -> list[str]:
        """Return the credentials in a request, so that they can be redacted from its response."""
        token = request.headers.get("authorization", "").rpartition(" ")[2]
        return [token, request.headers.get("x-amz-security-token", "")]

    async def async_auth_flow(self, request: Request) -> Flow:
        if _origin(str(request.url)) != _origin(self.url):
            yield request
            return
        await request.aread()
        async with aclosing(self.flow(request)) as flow:
            response = None
            while True:
                try:
                    attempt = await flow.asend(response)
                except StopAsyncIteration:
                    return
                response = yield attempt

    @abstractmethod
    def flow(self, request: Request) -> Flow:
        """Yield the request with its credential, and again for each retry."""


def _origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port
