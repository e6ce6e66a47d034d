"""The ways to reach a model. Each module named in `Wire` is a `Provider`.

Requests and replies cross this interface in the shape of OpenAI's Chat Completions, which is also
what a plug-in's provider speaks. A provider translates that shape to and from its own API. It makes
one attempt, and raises `Failure` if that attempt fails.

Beyond OpenAI's own fields, a streamed delta may carry these:

- `thinking_blocks`: pieces of Claude's signed thinking, which go back with the reply.
- `response_items`: the outline of a Responses reply, which goes back with the reply.
- `thought`: reasoning that is only to be shown.
"""

from collections.abc import AsyncGenerator
from importlib import import_module
from typing import Protocol, cast

from stepwell.models.endpoint import Endpoint
from stepwell.text import Json


class Provider(Protocol):
    def stream(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        """Send a chat request, and yield the chunks of its reply."""

    async def embed(self, endpoint: Endpoint, body: Json) -> Json:
        """Send an embeddings request of at most `endpoint.embedding_batch` texts."""


def provider_for(endpoint: Endpoint) -> Provider:
    """Providers are imported when first used, since each would add to every cold start."""
    return cast(Provider, import_module(f"{__name__}.{endpoint.wire}"))
