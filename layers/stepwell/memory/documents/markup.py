"""Converts HTML to Markdown, for documents and for fetched pages.

Lexbor parses the page by the HTML standard, so the tree is the one that a browser builds. What a
browser would show is copied from it, and markdownify converts the copy.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter
from selectolax.lexbor import LexborHTMLParser, LexborNode

from stepwell.memory.documents import notation
from stepwell.memory.documents.decoding import codec_of
from stepwell.memory.documents.notation import Cell

_MAX_DEPTH = 80  # Tags that are never closed nest without end, so deeper wrappers are left out.
_HEAD_BYTES = 65_536  # How far into a page its encoding is looked for.

_UNSEEN = {"script", "style", "noscript", "template", "title", "desc", "metadata", "defs"}
_UNSEEN |= {"iframe", "noframes", "noembed", "datalist", "rp", "video", "audio", "source"}
_UNSEEN |= {"annotation", "annotation-xml", "mphantom"}
_BLOCKS = {"address", "article", "aside", "center", "details", "dialog", "fieldset", "figure"}
_BLOCKS |= {"footer", "form", "header", "hgroup", "legend", "main", "nav", "search", "section"}
_BLOCKS |= {"summary", "text", "foreignObject", "caption", "figcaption"}
# The name that each element has in the copy. markdownify would flatten what is inside a `td`, and
# its marks for emphasis would swallow the line breaks beside them.
_NAMES = (
    dict.fromkeys(_BLOCKS, "div")
    | dict.fromkeys(("b", "strong", "i", "em", "font"), "span")
    | dict.fromkeys(("td", "th"), "cell")
    | dict.fromkeys(("s", "strike"), "del")
    | dict.fromkeys(("menu", "dir"), "ul")
    | dict.fromkeys(("xmp", "listing", "plaintext", "textarea"), "pre")
    | dict.fromkeys(("kbd", "samp"), "code")
    | {"label": "button"}
)
_STYLES = {
    "div": r"display\s*:\s*(?:block|flex|grid|list-item)",
    "button": r"display\s*:\s*(?:inline-|table-cell)",
    "sup": r"vertical-align\s*:\s*super",
    "sub": r"vertical-align\s*:\s*sub",
    "del": r"line-through",
}
_HIDING = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\r\n\f]+")
_XHTML = re.compile(r"\s*<\?xml|.{0,1000}?<html[^<>]*/1999/xhtml", re.DOTALL)
_SELF_CLOSED = re.compile(r"<(?!br\b)(\w++)([^<>]*)/>")


def declared_charset(data: bytes) -> str | None:
    """Return the charset that a page's `meta` element or XML declaration names."""
    head = data[:_HEAD_BYTES].decode("latin-1")
    labels = []
    for meta in LexborHTMLParser(head).css("meta[charset], meta[http-equiv=content-type i]"):
        labels.append(meta.attributes.get("charset") or "")
        content = meta.attributes.get("content") or ""
        labels += re.findall(r"""charset\s*=\s*["']?([\w:.-]+)""", content, re.IGNORECASE)
    labels += re.findall(r"""^\s*<\?xml[^>]*encoding\s*=\s*["']([\w:.-]+)""", head)
    charset = next(filter(codec_of, labels), None)
    # A declaration that could be read as ASCII is not in UTF-16. The standard says to use UTF-8.
    return "utf-8" if (codec_of(charset) or "").startswith("utf-16") else charset


def convert(html: str, *, url: str | None = None) -> tuple[str, str]:
    """Return a page's title and its Markdown. Links are kept only if the page has a `url`."""
    if _XHTML.match(html):  # XML lets any element close itself, and HTML would leave it open.
        html = _SELF_CLOSED.sub(r"<\1\2></\1>", html)
    page = LexborHTMLParser(html)
    title, base = page.css_first("head title"), page.css_first("base[href]")
    if url and base:
        url = _absolute(url, base.attributes.get("href") or "")
    text = _Converter(url).convert_soup(_visible(page.body)) if page.body else ""
    return " ".join(title.text().split()) if title else "", text.strip()


def _visible(body: LexborNode) -> BeautifulSoup:
    """Copy what a browser shows. The walk has its own stack, since a tree may be of any depth."""
    soup = BeautifulSoup("", "html.parser")
    # For each open element: its remaining children, its name in the copy, and its closing text.
    stack: list[tuple[Iterator[LexborNode], str | None, str]] = [(_children(body), None, "")]
    preformatted = 0
    while stack:
        node = next(stack[-1][0], None)
        if node is None:
            _, name, ending = stack.pop()
            if name:
                soup.handle_endtag(name)
            if ending:
                soup.handle_data(ending)
            preformatted -= name == "pre"
        elif node.is_text_node:
            text = node.text_content or ""
            soup.handle_data(text if preformatted else _SPACES.sub(" ", text))
        elif not node.is_element_node or _is_hidden(node):
            continue
        elif node.tag in ("input", "select", "img"):
            soup.handle_data(_shown_value(node))
        elif node.tag == "math":
            soup.handle_data(_math(node))
        else:
            name = _name(node)
            is_wrapper = name == "div" or not hasattr(_Converter, f"convert_{name}")
            if len(stack) > _MAX_DEPTH and is_wrapper and not re.fullmatch(r"h\d|t\w+", name):
                ending = "\n" if name == "div" else ""
                soup.handle_data(ending)
                stack.append((_children(node), None, ending))
                continue
            attributes = {key: text or "" for key, text in node.attributes.items()}
            soup.handle_starttag(name, None, None, attributes | {"data-tag": node.tag or ""})
            stack.append((_children(node), name, ""))
            preformatted += name == "pre"
    soup.endData()
    return soup


def _children(node: LexborNode) -> Iterator[LexborNode]:
    child = node.first_child
    while child is not None:
        yield child
        child = child.next


def _is_hidden(node: LexborNode) -> bool:
    attributes = node.attributes
    return (
        node.tag in _UNSEEN
        or attributes.get("hidden", "until-found") != "until-found"
        or bool(_HIDING.search(attributes.get("style") or ""))
        or (node.tag == "dialog" and "open" not in attributes)
    )


def _name(node: LexborNode) -> str:
    name = _NAMES.get(node.tag or "", node.tag or "")
    if name != "span":
        # An unknown element must not be taken for one of the converter's own names.
        return name if name.isalnum() and node.tag not in ("soup", "list", "cell") else "span"
    style = (node.attributes.get("style") or "").lower()
    around = (node.parent.attributes.get("style") or "").lower() if node.parent else ""
    if re.search(r"display\s*:\s*(?:inline-)?(?:flex|grid)", around):
        return "button"
    return next((name for name, rule in _STYLES.items() if re.search(rule, style)), "span")


def _shown_value(node: LexborNode) -> str:
    """Return what a form's control shows, or a picture's alternative text."""
    attributes = node.attributes
    if node.tag == "img":
        description = _SPACES.sub(" ", attributes.get("alt") or "")
        is_decoration = "alt" in attributes and not description.strip()
        return "" if is_decoration else notation.picture(description)
    if node.tag == "select":
        first = [] if "multiple" in attributes else node.css("option")[:1]
        text = ", ".join(it.text().strip() for it in node.css("option[selected]") or first)
    else:
        kind = (attributes.get("type") or "").lower()
        if kind in ("checkbox", "radio"):
            return f" {notation.checkbox('checked' in attributes)} "
        text = "" if kind in ("hidden", "password") else attributes.get("value") or ""
    return f" [{text}] " if text else " "


def _math(node: LexborNode) -> str:
    """Write MathML on one line."""
    if node.is_text_node:
        return (node.text_content or "").strip()
    if not node.is_element_node or _is_hidden(node):
        return ""
    parts = [_math(it) for it in _children(node) if it.is_element_node or _math(it)]
    match node.tag, parts:
        case "mfrac", [above, below]:
            return notation.fraction(above, below)
        case (("msup" | "mover"), [base, raised]):
            return base + notation.superscript(raised)
        case (("msub" | "munder"), [base, lowered]):
            return base + notation.subscript(lowered)
        case (("msubsup" | "munderover"), [base, lowered, raised]):
            return base + notation.subscript(lowered) + notation.superscript(raised)
        case "mroot", [term, degree]:
            return notation.root(degree, term)
        case "msqrt", _:
            return notation.root("", "".join(parts))
        case "mfenced", _:
            return f"({', '.join(parts)})"
        case "mtable", _:
            return f"[{'; '.join(parts)}]"
        case "mtr", _:
            return ", ".join(parts)
        case (("mtext" | "mspace"), _):
            return f" {''.join(parts)} "
    return "".join(parts)


def _absolute(url: str, link: str) -> str:
    with suppress(ValueError):
        return urljoin(url, link)
    return link


def _number(element: Tag, attribute: str, default: int) -> int:
    digits = re.match(r"\s*([-+]?[0-9]{1,9})", str(element.get(attribute, "")))
    return int(digits[1]) if digits else default


def _list_numeral(number: int, kind: str) -> str:
    text = str(number)
    if kind in ("i", "I"):
        text = notation.roman(number)
    elif kind in ("a", "A") and number > 0:
        text = ""
        while number:
            number, index = divmod(number - 1, 26)
            text = chr(ord("a") + index) + text
    return text.upper() if kind.isupper() else text


def _list_kind(element: Tag) -> str:
    """Return the `type` of a list or an item, which a style may set too."""
    style = re.search(r"(lower|upper)-(alpha|latin|roman)", str(element.get("style", "")))
    if style is None:
        return str(element.get("type", ""))
    kind = "i" if style[2] == "roman" else "a"
    return kind.upper() if style[1] == "upper" else kind


class _Converter(MarkdownConverter):
    """Converts one page. markdownify's type stubs leave out the methods that this overrides.

    markdownify's lists and tables take quadratic time, and ignore `rowspan`, `type` and `value`.
    """

    def __init__(self, url: str | None) -> None:
        super().__init__(heading_style="atx")
        self._url = url
        self._next_numbers: dict[int, int] = {}  # By the identity of the list.
        self._cell_texts: dict[int, str] = {}  # By the identity of the cell.

    def escape(self, text: str, parent_tags: Any) -> str:
        """Escape only what would be taken for a heading or a code fence."""
        return re.sub(r"^( ?)(#{1,6}\s|```|~~~)", r"\1\\\2", text)

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        words = text.strip()
        if not (self._url and el.get("href") and words) or "_noformat" in parent_tags:
            return text
        link = _absolute(self._url, str(el["href"]))
        return f"{text}<{link}>\n\n" if "\n" in words else text.replace(words, f"[{words}]({link})")

    def convert_div(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        gap = " " if "_inline" in parent_tags else "\n\n"
        return gap + text.strip() + gap if text.strip() else gap

    convert_p = convert_div

    def convert_button(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f" {text} "

    def convert_del(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return notation.struck(text)

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return notation.superscript(text)

    def convert_sub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return notation.subscript(text)

    def convert_rt(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"({text})"

    def convert_ul(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        gap = "\n" if "li" in parent_tags else "\n\n"
        return gap + text.strip("\n") + gap

    convert_ol = convert_ul

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        label = "- "
        owner = next((it for it in el.parents if it.name in ("ol", "ul")), None)
        if owner is not None and owner.name == "ol":
            step = -1 if owner.has_attr("reversed") else 1
            if id(owner) not in self._next_numbers:
                usual = 1 if step > 0 else len(owner.find_all("li", recursive=False))
                self._next_numbers[id(owner)] = _number(owner, "start", usual)
            number = _number(el, "value", self._next_numbers[id(owner)])
            self._next_numbers[id(owner)] = number + step
            label = f"{_list_numeral(number, _list_kind(el) or _list_kind(owner))}. "
        body = re.sub(r"\n(?=.)", "\n" + " " * len(label), text.strip())
        return f"\n{label}{body}\n" if body else "\n"

    def convert_cell(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        self._cell_texts[id(el)] = text
        return ""

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return ""

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """`text` is the caption, since the cells' text has been set aside."""
        order = {"thead": 0, "tbody": 1, "tfoot": 2}  # A footer is drawn last, wherever it stands.
        groups = [it for it in el.children if isinstance(it, Tag) and it.name in order]
        rows: list[list[Cell]] = []
        header_rows = 0
        for group in sorted(groups, key=lambda it: order[it.name]):
            members = [it for it in group.children if isinstance(it, Tag) and it.name == "tr"]
            for index, row in enumerate(members):
                cells = [it for it in row.children if isinstance(it, Tag) and it.name == "cell"]
                is_header = group.name == "thead" or all(it["data-tag"] == "th" for it in cells)
                header_rows += is_header and header_rows == len(rows)
                rows.append([self._cell(it, rows_left=len(members) - index) for it in cells])
        if len(rows) == 1 and any("\n\n#" in cell.text for cell in rows[0]):  # The page's layout.
            grid = "\n\n".join(cell.text.strip() for cell in rows[0])
        else:
            grid = notation.table(rows, header_rows=header_rows)
        return "\n\n" + "\n\n".join(filter(None, [text.strip(), grid])) + "\n\n"

    def _cell(self, element: Tag, *, rows_left: int) -> Cell:
        """A span ends with its group of rows, and a `rowspan` of 0 reaches that end."""
        return Cell(
            self._cell_texts.pop(id(element)),
            columns=_number(element, "colspan", 1),
            rows=min(_number(element, "rowspan", 1) or rows_left, rows_left),
        )
