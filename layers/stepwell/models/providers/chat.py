"""OpenAI's Chat Completions and embeddings, as OpenAI, Azure and compatible servers speak them."""

import re
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager
from functools import lru_cache

import httpx

from stepwell.models.endpoint import Endpoint, parse_url
from stepwell.models.prompt.fitting import encode
from stepwell.models.providers import http
from stepwell.text import Json

_ROUTE = re.compile(r"/(chat/completions|responses|embeddings)$")


async def stream(endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
    async with post(endpoint, "/chat/completions", body) as response:
        async for chunk in http.events(response.aiter_bytes()):
            yield chunk


async def embed(endpoint: Endpoint, body: Json) -> Json:
    async with post(endpoint, "/embeddings", body) as response:
        return http.parse(await response.aread())


def post(endpoint: Endpoint, route: str, body: Json) -> AbstractAsyncContextManager[httpx.Response]:
    """Send a body to one of the API's routes, with the key in the header that the server wants."""
    body = dict(body)
    headers = {"content-type": "application/json", **body.pop("extra_headers", {})}
    if endpoint.azure:
        body.pop("api_version", None)  # Azure's v1 API has no dated versions.
        headers["api-key"] = endpoint.key or ""
    elif endpoint.key:
        headers["authorization"] = f"Bearer {endpoint.key}"
    url = _url(endpoint.base_url, route, endpoint.azure)
    return http.post(url, headers, encode({**body.pop("extra_body", {}), **body}))


@lru_cache(maxsize=256)
def _url(base_url: str, route: str, azure: bool) -> httpx.URL:
    """People paste a route's whole URL as often as the base, so both are taken."""
    url = parse_url(base_url)
    path = _ROUTE.sub("", url.path.rstrip("/"))
    if azure:
        path = re.sub(r"/openai(/v1|/deployments/[^/]+)?$", "", path) + "/openai/v1"
        url = url.copy_remove_param("api-version") if url.query else url
    return url.copy_with(path=f"{path}{route}")
