"""Caches an issuer's public keys, and refetches them when stale or when a token names a new one."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from stepwell.errors import Unavailable
from stepwell.project.sections.access import Issuer, check_secure

log = logging.getLogger(__name__)

FRESH_SECONDS = 600  # How long a key that its issuer has withdrawn is still trusted.
USABLE_SECONDS = 6 * 3600  # How long cached keys are trusted while the issuer can't be reached.
PAUSE_SECONDS = 10  # The least time between fetches, so that forged tokens can't flood the issuer.
_FETCH_SECONDS = 10

Jwk = dict[str, Any]


class KeySet:
    # This uses the wall clock, which keeps running while a Lambda is frozen.
    def __init__(self, issuer: Issuer, clock: Callable[[], float] = time.time) -> None:
        self._issuer = issuer
        self._clock = clock
        self._keys: list[Jwk] = []
        self._fetched_at = self._tried_at = -math.inf
        self._lock = asyncio.Lock()

    async def find(self, id: str | None) -> Jwk | None:
        if not self._held(id) or self._age > FRESH_SECONDS:
            await self._refresh()
        key = self._held(id)
        if self._age > USABLE_SECONDS or (not key and self._tried_at > self._fetched_at):
            problem = f"The keys of {self._issuer.url} can't be fetched. The cause is in the log."
            raise Unavailable(problem, code="issuer_unavailable")
        return key

    @property
    def _age(self) -> float:
        return self._clock() - self._fetched_at

    def _held(self, id: str | None) -> Jwk | None:
        if id is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.get("kid") == id), None)

    async def _refresh(self) -> None:
        import httpx

        async with self._lock:
            if self._clock() - self._tried_at < PAUSE_SECONDS:
                return
            try:
                self._keys = await asyncio.wait_for(_fetch(self._issuer), _FETCH_SECONDS)
            except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError) as error:
                log.warning("Could not fetch the keys of %s: %r", self._issuer.url, error)
                self._tried_at = self._clock()
            else:
                self._fetched_at = self._tried_at = self._clock()


async def _fetch(issuer: Issuer) -> list[Jwk]:
    match await _get(issuer.jwks_url or await _discover(issuer.url)):
        case {"keys": list(keys)}:
            return [it for it in keys if isinstance(it, dict) and it.get("use", "sig") == "sig"]
    raise ValueError("its JWKS has no list of keys")


async def _discover(url: str) -> str:
    match await _get(f"{url.rstrip('/')}/.well-known/openid-configuration"):
        case {"issuer": named, "jwks_uri": str(jwks_url)} if named == url:
            return check_secure(jwks_url)
    raise ValueError("its discovery document names another issuer, or no jwks_uri")


async def _get(url: str) -> Any:
    import httpx

    async with httpx.AsyncClient() as client:
        return (await client.get(url)).raise_for_status().json()
