"""Converts HTML to Markdown, avoiding markdownify's quadratic time on lists and tables."""

from collections import Counter
from collections.abc import Iterable

from bs4 import Tag
from markdownify import MarkdownConverter


class Converter(MarkdownConverter):
    """Converts one page. markdownify's type stubs leave out the methods that this overrides."""

    def __init__(self, *, strip: list[str]) -> None:
        super().__init__(
            heading_style="atx", strip=strip, escape_asterisks=False, escape_underscores=False
        )
        self._items_seen: Counter[int] = Counter()  # By the identity of their list.

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """markdownify counts an item's earlier siblings, so it is given a list of one item."""
        if el.parent is not None and el.parent.name == "ol":
            start = str(el.parent.get("start", ""))
            number = (int(start) if start.isdecimal() else 1) + self._items_seen[id(el.parent)]
            self._items_seen[id(el.parent)] += 1
            el = Tag(name="li")
            Tag(name="ol", attrs={"start": str(number)}).append(el)
        return str(super().convert_li(el, text, parent_tags))  # type: ignore[misc]

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """markdownify searches the table to see if a row is the header. Only the first can be."""
        group = el.parent if el.parent is not None and el.parent.name == "tbody" else el
        earlier_group = group.find_previous_sibling()
        if el.find_previous_sibling() or (earlier_group and earlier_group.name == "tbody"):
            return f"|{text}\n"
        return str(super().convert_tr(el, text, parent_tags))  # type: ignore[misc]


def remove(elements: Iterable[Tag]) -> None:
    """Rebuild each parent once, since `extract` searches the parent for every element."""
    unwanted = {id(element): element for element in elements}
    parents = {id(it.parent): it.parent for it in unwanted.values() if it.parent is not None}
    for parent in parents.values():
        kept = [child for child in parent.contents if id(child) not in unwanted]
        parent.clear()
        parent.extend(kept)
