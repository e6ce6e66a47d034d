import gzip
import json

import pytest

from stepwell.errors import ToolError
from stepwell.tools.http.exchange import MAX_BYTES
from tests.tools.outside.calls import invoke


async def fetch(path="/"):
    return (await invoke("fetch_url", {"url": f"http://example.test{path}"})).content


async def test_a_page_becomes_text_with_whole_links(web):
    page = b"<title>Menu</title><script>x()</script><h1>Tea &amp; cake</h1><a href=b>More</a>"
    web.answer("/", status=301, Location="/new/a")
    web.answer("/new/a", page, Content_Type="text/html")
    assert await fetch() == "Menu\n\n# Tea & cake\n\n[More](http://example.test/new/b)"


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/html", "<p>Привет".encode()),
        ("text/html", "<p>Привет".encode("utf-16")),
        ("text/html; charset=koi8-r", "<p>Привет".encode("koi8-r")),
        ("text/html", "<meta charset=windows-1251><p>Привет".encode("cp1251")),
        ("text/plain; charset=windows-1251", "Привет".encode("cp1251")),
        ("text/plain; charset=nonsense", "Привет".encode()),
        ("text/html", ("<div>" * 2000 + "Привет").encode()),
    ],
    ids=range(7),
)
async def test_the_text_comes_out_right(web, kind, body):
    web.answer("/", body, Content_Type=kind)
    assert await fetch() == "Привет"


async def test_a_pages_encoding_is_not_guessed(web):
    web.answer("/", "<p>Crème brûlée".encode("cp1252"), Content_Type="text/html")
    with pytest.raises(ToolError, match="declares no encoding"):
        await fetch()


async def test_size_is_capped_after_unpacking(web):
    web.answer("/", gzip.compress(b"a" * 5 * MAX_BYTES), Content_Encoding="gzip")
    assert await fetch() == "a" * MAX_BYTES + "\n[Only the first 2,000,000 bytes were read.]"


async def test_what_cannot_be_read_is_named(web):
    web.answer("/pdf", b"%PDF", Content_Type="application/pdf")
    web.answer("/gone", status=404)
    web.answer("/loop", status=302, Location="/loop")
    assert await fetch("/pdf") == "[The response is application/pdf, which is not text.]"
    for path, message in [("/gone", "HTTP 404"), ("/loop", "redirected more than")]:
        with pytest.raises(ToolError, match=message):
            await fetch(path)


async def search(web, provider, **secrets):
    config = {"web_search": {"provider": provider, "base_url": web.url}}
    return (await invoke("web_search", {"query": "a&b", "count": 1}, config, secrets)).content


HIT = {"title": "T", "url": "https://example.test/"}
FOUND = [HIT | {"snippet": "it's"}]


async def test_brave(web):
    web.answer("/res/v1/web/search", {"web": {"results": [HIT | {"description": "it&#x27;s"}]}})
    assert json.loads(await search(web, "brave", BRAVE_API_KEY="k\n")) == FOUND
    assert web.last.headers["x-subscription-token"] == "k" and "?q=a%26b&count=1" in web.last.path
    web.answer("/res/v1/web/search", {"type": "search"})
    assert await search(web, "brave", BRAVE_API_KEY="k") == "Nothing was found."


async def test_tavily(web):
    web.answer("/search", {"results": [HIT | {"content": "it's"}]})
    assert json.loads(await search(web, "tavily", TAVILY_API_KEY="k")) == FOUND
    assert web.last.headers["authorization"] == "Bearer k"
    assert json.loads(web.last.body) == {"query": "a&b", "max_results": 1}
    with pytest.raises(ToolError, match="TAVILY_API_KEY, which is not set"):
        await search(web, "tavily")


async def test_searxng(web):
    web.answer("/search", {"results": [HIT | {"content": "it's"}] * 3})
    assert json.loads(await search(web, "searxng")) == FOUND
    assert web.last.path == "/search?q=a%26b&format=json"
    web.answer("/search", status=403)
    with pytest.raises(ToolError, match=r"search\.formats"):
        await search(web, "searxng")
