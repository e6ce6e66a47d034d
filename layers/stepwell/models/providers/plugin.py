"""Providers that plug-ins add: async generators that take and give the OpenAI wire's JSON."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx

from stepwell import plugins
from stepwell.models.endpoint import Endpoint
from stepwell.models.failures import Cause, Failure, refusal
from stepwell.models.providers.http import disconnection
from stepwell.text import Json, clean_json


async def stream(endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
    try:
        provider = plugins.load("providers", endpoint.model.partition("/")[0])
        chunks = provider(clean_json(body), key=endpoint.key, base_url=endpoint.base_url)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
    except httpx.HTTPStatusError as error:
        retry_after = error.response.headers.get("retry-after")
        raise refusal(error.response.status_code, str(error), retry_after) from error
    except httpx.HTTPError as error:
        raise disconnection(error) from error
    except Exception as error:
        raise Failure(Cause.REJECTED, f"{type(error).__name__}: {error}") from error


async def embed(endpoint: Endpoint, body: Json) -> Json:
    raise Failure(Cause.NOT_FOUND, "a plug-in's provider makes no embeddings", free=True)
