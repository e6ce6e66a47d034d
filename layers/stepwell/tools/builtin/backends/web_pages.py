"""Converts a web page to Markdown, keeping its text and links and dropping hidden elements."""

from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup

from stepwell.memory.documents.markup import Converter, remove

_UNSEEN = "script, style, template, noscript, svg, iframe, title, [hidden]"


def page_text(html: bytes, charset: str | None, url: str) -> str:
    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    title = page.title.get_text(strip=True) if page.title else ""
    remove(page.select(_UNSEEN))
    for link in page.select("a[href]"):
        with suppress(ValueError):
            link["href"] = urljoin(url, str(link["href"]))
    try:
        text = Converter(strip=["img"]).convert_soup(page)
    except RecursionError:  # Tags that are never closed nest without end.
        text = page.get_text("\n", strip=True)
    return f"{title}\n\n{text.strip()}".strip()
