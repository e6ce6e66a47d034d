"""Connects to a deployment, to the project's running host, or to a newly started host."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx

from stepwell.client import AsyncClient
from stepwell.errors import ProjectError, Unavailable
from stepwell_infra.cli.hosts.hosting import Address, Hosted, hosting, published_address
from stepwell_infra.cli.project import enter_project, setting

_WAIT_SECONDS = 120
_POLL_SECONDS = 0.1


@asynccontextmanager
async def connect(tenant: str | None = None) -> AsyncIterator[AsyncClient]:
    root = enter_project()
    async with AsyncExitStack() as stack:
        if url := setting("STEPWELL_URL"):
            client = AsyncClient(url, _deployment_key(), tenant=tenant)
        else:
            transport = _hosted_on(stack, root)
            address = await transport.address()
            client = AsyncClient(address.url, address.key, tenant=tenant, transport=transport)
        async with client:
            yield client


@asynccontextmanager
async def connect_locally() -> AsyncIterator[tuple[AsyncClient, httpx.AsyncClient]]:
    """Connect to the project's local host, ignoring STEPWELL_URL.

    Yield an API client, and a plain HTTP client for the routes that only the local host has.
    """
    async with AsyncExitStack() as stack:
        transport = _hosted_on(stack, enter_project())
        address = await transport.address()
        async with AsyncClient(address.url, address.key, transport=transport) as client:
            yield client, httpx.AsyncClient(base_url=address.url, transport=transport, timeout=None)


def _deployment_key() -> str:
    if key := setting("STEPWELL_API_KEY"):
        return key
    raise ProjectError("STEPWELL_URL is set, so STEPWELL_API_KEY must be too.")


def _hosted_on(stack: AsyncExitStack, root: Path) -> "ProjectTransport":
    async def start() -> Address:
        return (await stack.enter_async_context(hosting(root)))[1]

    return ProjectTransport(root, start)


class ProjectTransport(httpx.AsyncHTTPTransport):
    """A transport that sends requests to the project's local host.

    It looks the host up for each request, so that this process can take over as the host when the
    command that was hosting ends.
    """

    def __init__(
        self, root: Path, start: Callable[[], Awaitable[Address]], key: str | None = None
    ) -> None:
        """`start` hosts the project or raises Hosted. Without a `key`, an owner's key is used."""
        super().__init__()
        self._root, self._host, self._key = root, start, key
        self._own: Address | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        address = await self.address()
        request.url = httpx.URL(address.url).copy_with(raw_path=request.url.raw_path)
        request.headers["host"] = request.url.netloc.decode()
        request.headers["authorization"] = f"Bearer {self._key or address.key}"
        return await super().handle_async_request(request)

    async def address(self) -> Address:
        for _ in range(int(_WAIT_SECONDS / _POLL_SECONDS)):
            if address := self._own or await self._host_or_join():
                return address
            await asyncio.sleep(_POLL_SECONDS)
        raise Unavailable(
            "Another Stepwell has this project, and does not serve it. Stop that one."
        )

    async def _host_or_join(self) -> Address | None:
        try:
            self._own = await self._host()
        except Hosted:
            return published_address(self._root)
        return self._own
