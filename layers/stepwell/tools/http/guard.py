"""Prevents server-side request forgery: an untrusted URL reaches only public or allowed addresses.

Every request is checked, including each redirect. The connection goes to the address that was
checked, so DNS rebinding gains nothing.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from stepwell.errors import ToolError

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[str]]]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some releases of Python call these global.
_SPECIAL = [ip_network(it) for it in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20")]


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Guard(httpx.AsyncBaseTransport):
    """A transport that checks each request's address before sending it through `connector`.

    `connector` must not reuse connections. It sees only IP addresses, so it would confuse two names
    that share one.
    """

    def __init__(
        self, allow: Sequence[str], resolver: Resolver, connector: httpx.AsyncBaseTransport
    ) -> None:
        self._allow, self._resolver, self._connector = allow, resolver, connector

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        host = check_url(request.url, self._allow)
        *others, last = await self._addresses(host)
        for address in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await self._connector.handle_async_request(_pinned(request, host, address))
        return await self._connector.handle_async_request(_pinned(request, host, last))

    async def aclose(self) -> None:
        await self._connector.aclose()

    async def _addresses(self, host: str) -> list[Address]:
        if literal := _literal(host):
            return [literal]
        try:
            addresses = [ip_address(text) for text in await self._resolver(host)]
        except (OSError, UnicodeError):
            raise httpx.ConnectError("its name was not found") from None
        _check(host, addresses, self._allow)
        return addresses


def check_url(url: httpx.URL, allow: Sequence[str]) -> str:
    """Make the checks that need no DNS look-up, and return the host's name."""
    host = url.raw_host.decode("ascii")
    if url.scheme not in ("http", "https") or not host or not 0 <= (url.port or 0) < 2**16:
        raise ToolError("Only whole http:// and https:// URLs can be reached.")
    if literal := _literal(host):
        _check(host, [literal], allow)
    return host


def is_listed(host: str, allow: Sequence[str]) -> bool:
    """Return whether `network.allow` lists this name, or a network that contains this address."""
    if address := _literal(host):
        return any(_unwrapped(address) in ip_network(it) for it in allow if "/" in it)
    return "/" not in host and host.rstrip(".") in allow


def _check(host: str, addresses: list[Address], allow: Sequence[str]) -> None:
    refused = [it for it in addresses if not _is_public(it) and not is_listed(str(it), allow)]
    if refused and not is_listed(host, allow):
        raise ToolError(
            f"{host} is not a public address, and network.allow in stepwell.yaml does not list it."
        )


def _is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special


def _unwrapped(address: Address) -> Address:
    """Return the IPv4 address inside an IPv4-mapped or NAT64 address. Others are unchanged."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _literal(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError):
        return IPv4Address(socket.inet_aton(host.rstrip(".")))  # Such as 0x7f.1 or 2130706433.
    return None


def _pinned(request: httpx.Request, host: str, address: Address) -> httpx.Request:
    """Address a request to an IP address, keeping the name for the Host header and for TLS."""
    return httpx.Request(
        request.method,
        request.url.copy_with(host=str(address)),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": host.rstrip(".")},
    )
