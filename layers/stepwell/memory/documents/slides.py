"""Reads a PowerPoint file, with one section for each slide.

A slide's title comes first. Its other shapes follow in the order of the file, which is the reading
order that PowerPoint gives to screen readers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from xml.etree.ElementTree import Element

from stepwell.memory.documents import drawings, notation
from stepwell.memory.documents.equations import equation
from stepwell.memory.documents.notation import Cell
from stepwell.memory.documents.ooxml import Part, is_true, main_part
from stepwell.memory.documents.sections import Section, Unreadable

_TITLES = ("title", "ctrTitle")
_BULLETS = ("buNone", "buAutoNum", "buChar", "buBlip")
_OFF = ("0", "false")


def pptx(data: bytes) -> Iterator[Section]:
    deck = main_part(data, suffix=".pptx", root="presentation")
    people = [*deck.related_root("commentAuthors"), *deck.related_root("authors")]
    authors = {person.get("id"): person.get("name") for person in people}
    seen: set[str] = set()
    has_words = has_pictures = False
    start = int(deck.root.get("firstSlideNum", 1))
    for number, entry in enumerate(deck.root.iterfind("sldIdLst/sldId"), start):
        part = deck.linked(entry)
        if part is None:
            raise Unreadable("corrupt", f"is damaged, and can't be read: it lacks slide {number}.")
        slide = _Slide(part, number)
        # Text on a layout or a master shows on many slides, and is given with the first.
        background = [text for text in dict.fromkeys(slide.background()) if text not in seen]
        seen.update(background)
        texts = [*slide.texts(), *background, slide.notes(), *slide.comments(authors)]
        hidden = " (hidden)" if part.root.get("show") in _OFF else ""
        text = "\n\n".join(filter(None, texts))
        has_pictures = has_pictures or notation.UNREAD_PICTURE in text
        has_words = has_words or bool(text.replace(notation.UNREAD_PICTURE, "").strip())
        yield Section(text, heading=f"slide {number}{hidden}")
    if has_pictures and not has_words:
        raise Unreadable("scanned", "holds pictures, but no text. Run it through OCR.")


@dataclass
class _Slide:
    part: Part
    number: int

    def texts(self) -> Iterator[str]:
        shapes = sorted(_shapes(self.part.root), key=lambda shape: _role(shape) not in _TITLES)
        return (self._shape(shape) for shape in shapes)

    def background(self) -> Iterator[str]:
        shown = self.part
        for template in self._templates():
            if shown.root.get("showMasterSp") in _OFF:
                return
            for shape in _shapes(template.root):
                if not _role(shape) and shape.tag != "pic":
                    yield _Slide(template, self.number)._shape(shape)
            shown = template

    def notes(self) -> str:
        page = self.part.related("notesSlide")
        if page is None:
            return ""
        shapes = [it for it in _shapes(page.root) if _role(it) in ("body", "")]
        return notation.aside("Notes", "\n".join(map(_Slide(page, self.number)._shape, shapes)))

    def comments(self, authors: dict[str | None, str | None]) -> Iterator[str]:
        for thread in self.part.related_root("comments"):
            for comment in [thread, *thread.iter("reply")]:
                text = comment.findtext("text") or drawings.words(comment.find("txBody"))
                yield notation.comment(authors.get(comment.get("authorId")), text)

    def _templates(self) -> list[Part]:
        layout = self.part.related("slideLayout")
        return list(filter(None, [layout, layout and layout.related("slideMaster")]))

    def _shape(self, shape: Element) -> str:
        if shape.tag == "pic":
            return drawings.picture(shape.find("*/cNvPr"))
        graphic = shape.find("graphic/graphicData")
        if graphic is None:
            return self._text(shape, self._list_styles(shape))
        table = graphic.find("tbl")
        return drawings.graphic(graphic, self.part) if table is None else self._table(table)

    def _table(self, table: Element) -> str:
        rows = [
            [
                Cell(
                    self._text(cell, []),
                    columns=int(cell.get("gridSpan", 1)),
                    rows=int(cell.get("rowSpan", 1)),
                )
                for cell in row.findall("tc")
                if not is_true(cell, "hMerge") and not is_true(cell, "vMerge")
            ]
            for row in table.findall("tr")
        ]
        return notation.table(rows, header_rows=int(is_true(table.find("tblPr"), "firstRow")))

    def _list_styles(self, shape: Element) -> list[Element]:
        """Return the styles that a shape's paragraphs take their bullets from, nearest first."""
        styles = shape.findall("txBody/lstStyle")
        placeholder = shape.find("*/nvPr/ph")
        if placeholder is None:
            return styles
        for template in self._templates():
            if template.root.tag == "sldLayout":
                for other in _shapes(template.root):
                    match = other.find("*/nvPr/ph")
                    if match is not None and match.get("idx", "0") == placeholder.get("idx", "0"):
                        styles += other.findall("txBody/lstStyle")
            elif _role(shape) in ("body", "obj"):
                styles += template.root.findall("txStyles/bodyStyle")
        return styles

    def _text(self, shape: Element, styles: list[Element]) -> str:
        lines = []
        counts: dict[int, tuple[dict[str, str], int]] = {}  # By level: the scheme and last number.
        for paragraph in shape.iterfind("txBody/p"):
            text = self._runs(paragraph)
            if not text.strip():
                continue
            own = paragraph.findall("pPr")
            depth = min(int(own[0].get("lvl", 0)), 8) if own else 0
            inherited = (it for style in styles for it in style.findall(f"lvl{depth + 1}pPr"))
            bullets = (it for source in [*own, *inherited] for it in source if it.tag in _BULLETS)
            bullet = next(bullets, Element("buNone"))
            scheme, last = counts.get(depth, ({}, 0))
            counts = {level: count for level, count in counts.items() if level < depth}
            label = "" if bullet.tag == "buNone" else "- "
            if bullet.tag == "buAutoNum":
                wanted = {"startAt": "1"} | bullet.attrib
                number = last + 1 if scheme == wanted else int(wanted["startAt"])
                counts[depth] = wanted, number
                label = f"{_numeral(number, wanted.get('type', ''))} "
            lines.append(f"{'  ' * depth}{label}{text}")
        return "\n".join(lines)

    def _runs(self, paragraph: Element) -> str:
        pieces = []
        for (baseline, is_struck), alike in groupby(paragraph, key=_look):
            text = "".join(map(self._run, alike))
            if baseline:
                text = notation.superscript(text) if baseline > 0 else notation.subscript(text)
            pieces.append(notation.struck(text) if is_struck else text)
        return "".join(pieces)

    def _run(self, run: Element) -> str:
        if run.tag == "br":
            return "\n"
        if run.get("type") == "slidenum":
            return str(self.number)
        if run.tag not in ("r", "fld"):
            return "".join(map(equation, run))
        text = run.findtext("t", "")
        for font in run.iterfind("rPr/sym"):  # This font draws only the characters for private use.
            face = font.get("typeface", "")
            text = "".join(
                drawings.in_font(it, face) if "\uf000" <= it <= "\uf0ff" else it for it in text
            )
        for font in run.iterfind("rPr/latin"):
            text = drawings.in_font(text, font.get("typeface", ""))
        return text


def _shapes(parent: Element) -> Iterator[Element]:
    """Yield the shapes that are not hidden, with those of each group in its place."""
    for child in parent:
        if is_true(child.find("*/cNvPr"), "hidden"):
            continue
        if child.tag in ("sp", "pic", "graphicFrame"):
            yield child
        else:
            yield from _shapes(child)


def _role(shape: Element) -> str:
    """Return the kind of placeholder that a shape fills, if it fills one."""
    placeholder = shape.find("*/nvPr/ph")
    return "" if placeholder is None else placeholder.get("type", "obj")


def _look(run: Element) -> tuple[float, bool]:
    settings = next((it.attrib for it in run.findall("rPr")), {})
    baseline = float(settings.get("baseline", "0").removesuffix("%"))
    return baseline, settings.get("strike", "noStrike") != "noStrike"


def _numeral(number: int, scheme: str) -> str:
    """Write a number in a scheme such as `alphaLcParenR`."""
    text = str(number)
    if kind := re.match("(alpha|roman)([LU])c", scheme):
        text = notation.letters(number) if kind[1] == "alpha" else notation.roman(number)
        text = text.upper() if kind[2] == "U" else text
    if scheme.endswith("ParenBoth"):
        return f"({text})"
    return text + (")" if scheme.endswith("ParenR") else "" if scheme.endswith("Plain") else ".")
