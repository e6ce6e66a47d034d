"""Calls Brave, Tavily or SearXNG for `web_search`, and returns their results in one format."""

import html
import json

import httpx

from stepwell.errors import ToolError
from stepwell.host import SecretStore
from stepwell.project.sections.network import WebSearch
from stepwell.project.variables import expand
from stepwell.text import Json
from stepwell.tools.binding import header_value
from stepwell.tools.http.exchange import Reply, connector, exchange

_SECONDS = 25
_URLS = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}
_SECRETS = {"brave": "BRAVE_API_KEY", "tavily": "TAVILY_API_KEY"}


async def search(host: SecretStore, settings: WebSearch, query: str, count: int) -> list[Json]:
    provider = settings.provider
    base = (await expand(settings.base_url or _URLS[provider], host.secret)).strip().rstrip("/")
    request = _request(provider, base, await _key(host, settings), query, count)
    reply = await exchange(request, connector(), _SECONDS)
    if not reply.head.is_success:
        raise ToolError(f"{provider} answered {reply.status}.{_advice(provider, reply)}")
    try:
        return _results(provider, json.loads(reply.body))[:count]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError(f"{provider} gave no search results. Check web_search.base_url.") from None


async def _key(host: SecretStore, settings: WebSearch) -> str | None:
    if not (name := settings.secret or _SECRETS.get(settings.provider)):
        return None
    if not (key := (await host.secret(name) or "").strip()):
        raise ToolError(f"web_search needs the secret {name}, which is not set.")
    return header_value(f"that holds {name}", key)


def _request(provider: str, base: str, key: str | None, query: str, count: int) -> httpx.Request:
    headers = {"Accept": "application/json"}
    if provider == "brave":
        headers["X-Subscription-Token"] = key or ""
        asked = {"q": query, "count": str(count), "text_decorations": "false"}
        return httpx.Request("GET", f"{base}/res/v1/web/search", params=asked, headers=headers)
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    if provider == "tavily":
        body = {"query": query, "max_results": count}
        return httpx.Request("POST", f"{base}/search", json=body, headers=headers)
    asked = {"q": query, "format": "json"}
    return httpx.Request("GET", f"{base}/search", params=asked, headers=headers)


def _results(provider: str, answer: Json) -> list[Json]:
    if provider != "brave":
        return [_result(it, it.get("content") or "") for it in answer["results"]]
    found = (answer.get("web") or {}).get("results", [])  # Absent if nothing was found.
    return [_result(it, html.unescape(it.get("description") or "")) for it in found]


def _result(found: Json, snippet: str) -> Json:
    return {"title": found.get("title"), "url": found.get("url"), "snippet": snippet}


def _advice(provider: str, reply: Reply) -> str:
    if provider == "searxng" and reply.head.status_code == 403:
        return " Its settings.yml must list json under search.formats."
    return " Check its key." if reply.head.status_code in (401, 403) else ""
