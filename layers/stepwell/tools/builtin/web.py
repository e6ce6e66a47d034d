"""The `fetch_url` and `web_search` tools. A URL from the model passes the network guard."""

from typing import Annotated

from pydantic import Field

from stepwell import isolation
from stepwell.errors import ToolError
from stepwell.memory.documents.sections import Unreadable
from stepwell.text import Json, clean
from stepwell.tools.invocation import Invocation
from stepwell.tools.python import tool

_FETCH_SECONDS = 30
_READING_SECONDS = 20  # Seconds of processor time for converting a page.
_ACCEPT = {"Accept": "text/html, text/*;q=0.9, */*;q=0.5"}


@tool(idempotent=True)
async def fetch_url(url: str, call: Invocation) -> str:
    """Read a web page as text.

    Args:
        url: Such as https://example.com/page.
    """
    import httpx

    from stepwell.tools.builtin.backends.web_pages import page_text
    from stepwell.tools.http.exchange import exchange, guarded

    try:
        request = httpx.Request("GET", url.strip(), headers=_ACCEPT)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise ToolError(f"That is not a valid URL: {error}") from None
    transport = guarded(call.revision.config.network.allow)
    reply = await exchange(request, transport, _FETCH_SECONDS, roam=True)
    if not reply.head.is_success:
        raise ToolError(f"{reply.head.url.host} answered {reply.status}.")
    if "html" not in reply.media_type:
        return clean(reply.text) or "The page is empty."
    page = reply.body, reply.head.charset_encoding, str(reply.head.url)
    try:
        text = await isolation.run(page_text, *page, seconds=_READING_SECONDS)
    except isolation.LimitExceeded as limit:
        raise ToolError(f"The page takes {limit} to read.") from None
    except UnicodeError:
        raise ToolError("The page declares no encoding, and is not UTF-8.") from None
    except Unreadable as error:
        raise ToolError(f"The page {error.message}") from None
    return clean(text or "The page has no text.") + reply.note


@tool(idempotent=True)
async def web_search(
    query: Annotated[str, Field(min_length=1, max_length=400)],
    call: Invocation,
    count: Annotated[int, Field(ge=1, le=20)] = 5,
) -> list[Json] | str:
    """Search the web. Gives each result's title, URL and a snippet.

    Args:
        query: What to search for.
        count: How many results to give.
    """
    from stepwell.tools.builtin.backends.web_search import search

    if not (settings := call.revision.config.web_search):
        raise ToolError("web_search has no provider. Set web_search.provider in stepwell.yaml.")
    return await search(call.host, settings, query, count) or "Nothing was found."
