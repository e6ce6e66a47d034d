"""Reads a Word document as it looks with its tracked changes accepted.

An element that this module does not know is searched for text, so content controls, links and
other wrappers lose nothing. Footnotes, comments and text boxes follow the paragraph that they are
attached to, which keeps them under its heading.
"""

import email
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from xml.etree.ElementTree import Element

from stepwell.memory.documents import drawings, notation, prose
from stepwell.memory.documents.decoding import as_utf8
from stepwell.memory.documents.equations import equation
from stepwell.memory.documents.notation import UNREAD_PICTURE, Cell
from stepwell.memory.documents.ooxml import Part, is_on, is_true, main_part, value
from stepwell.memory.documents.prose import Block, under_headings
from stepwell.memory.documents.sections import Section, Unreadable
from stepwell.memory.documents.word_styles import Numbering, Styles, first, heading_level, numeral

_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "sectPr", "tcPr"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def docx(data: bytes) -> Iterator[Section]:
    return under_headings(_Document(data).blocks())


class _Document:
    """What the parts of a document share."""

    def __init__(self, data: bytes) -> None:
        self.main = main_part(data, suffix=".docx", root="document")
        self.styles = Styles(self.main.related_root("styles"))
        self.numbering = Numbering(self.main.related_root("numbering"), self.styles)
        self._settings = self.main.related_root("settings")
        self._sections = [
            *self.main.root.iterfind(".//pPr/sectPr"),
            *self.main.root.iterfind("body/sectPr"),
        ]
        self._notes = {
            (kind, note.get("id")): note
            for kind in ("footnote", "endnote", "comment")
            for note in self.main.related_root(f"{kind}s")
        }
        self._notes_seen: Counter[str] = Counter()

    def blocks(self) -> Iterator[Block]:
        margins = ((0, f"{text}\n\n") for text in dict.fromkeys(self._margins()) if text)
        return chain(margins, _Story(self, self.main).blocks(self.main.root))

    def note(self, kind: str, reference: Element) -> tuple[str, str]:
        """Return the mark that stands in the text, and the note that it refers to."""
        note = self._notes.pop((kind, reference.get("id")), None)
        part = self.main.related(f"{kind}s")
        if note is None or part is None:
            return "", ""
        text = _Story(self, part).text(note)
        if kind == "comment":
            return "", notation.comment(note.get("author"), text)
        if is_true(reference, "customMarkFollows"):
            return "", notation.aside(kind.title(), text)
        sources = [*self._sections, self._settings]
        start = int(value(first(sources, f"{kind}Pr/numStart"), ".", "1"))
        usual = "decimal" if kind == "footnote" else "lowerRoman"
        form = value(first(sources, f"{kind}Pr/numFmt"), ".", usual)
        mark = f"[^{numeral(start + self._notes_seen[kind], form)}]"
        self._notes_seen[kind] += 1
        return mark, f"{mark}: {text}"

    def _margins(self) -> Iterator[str]:
        """Yield the headers and footers that appear on some page."""
        shown = {
            "first": any(is_on(section, "titlePg") for section in self._sections),
            "even": is_on(self._settings, "evenAndOddHeaders"),
        }
        for kind in ("header", "footer"):
            for section in self._sections:
                for reference in section.iterfind(f"{kind}Reference"):
                    part = self.main.linked(reference)
                    if part and shown.get(reference.get("type", ""), True):
                        text = _Story(self, part).text(part.root)
                        # A picture in a margin is a logo or a border.
                        yield notation.aside(kind.title(), text.replace(UNREAD_PICTURE, ""))


@dataclass
class _Story:
    """Reads one flow of text, such as the body, a header or a footnote."""

    document: _Document
    part: Part
    # For each field that is open, whether its instructions are being read and not yet its result.
    fields: list[bool] = field(default_factory=list)
    attached: list[str] = field(default_factory=list)  # What follows the present paragraph.

    def text(self, parent: Element) -> str:
        blocks = self.blocks(parent)
        return "".join(f"{text}\n\n" if level else text for level, text in blocks).strip()

    def blocks(self, parent: Element) -> Iterator[Block]:
        carried = ""
        for element in _within(parent, ("p", "tbl", "altChunk", "oMath", "oMathPara")):
            if element.tag == "p":
                style = value(element, "pPr/pStyle", self.document.styles.default)
                styles = self.document.styles.chain(style)
                carried += self._runs(element, styles)
                if _runs_on(element, styles, is_empty=not carried.strip()):
                    continue
                label = self.document.numbering.label([element, *styles])
                level = heading_level([element, *styles])
                text = carried if label.strip() == "-" and not carried else label + carried
                if level and UNREAD_PICTURE in text:  # A heading is repeated in each citation.
                    text = text.replace(UNREAD_PICTURE, "")
                    self.attached.insert(0, UNREAD_PICTURE)
                if text.strip():
                    yield level, text if level else f"{text}\n\n"
            else:
                if carried.strip():
                    yield 0, f"{carried}\n\n"
                yield from self._other(element)
            carried = ""
            yield from self._take_attached()
        if carried.strip():
            yield 0, f"{carried}\n\n"
        yield from self._take_attached()

    def _take_attached(self) -> list[Block]:
        taken, self.attached = self.attached, []
        return [(0, f"{text}\n\n") for text in taken if text]

    def _other(self, element: Element) -> Iterator[Block]:
        if element.tag == "tbl":
            yield from self._table(element)
        elif element.tag != "altChunk":
            yield 0, f"{equation(element)}\n\n"
        elif part := self.part.linked(element):
            yield from _imported(part)
            yield 0, "\n\n"

    def _table(self, table: Element) -> Iterator[Block]:
        kept = [row for row in _within(table, ("tr",)) if row.find("trPr/del") is None]
        cells = [
            [it for it in _within(row, ("tc",)) if it.find("tcPr/cellDel") is None] for row in kept
        ]
        if all(len(row) == 1 for row in cells):  # A frame around text, which may have headings.
            for [frame] in cells:
                yield from self.blocks(frame)
            return
        rows: list[list[Cell]] = []
        above: dict[int, tuple[list[Cell], int]] = {}  # By column: a cell's row and index in it.
        for source, elements in zip(kept, cells, strict=True):
            column = int(value(source, "trPr/gridBefore", "0"))
            row = [Cell("", columns=column)] if column else []
            here = {}
            for element in elements:
                cell = Cell(self.text(element), columns=int(value(element, "tcPr/gridSpan", "1")))
                if _continues(element, "vMerge") and column in above:
                    top, index = here[column] = above[column]
                    top[index] = replace(top[index], rows=top[index].rows + 1)
                elif _continues(element, "hMerge") and row:
                    text = f"{row[-1].text}\n{cell.text}"
                    row[-1] = Cell(text, columns=row[-1].columns + cell.columns)
                else:
                    here[column] = row, len(row)
                    row.append(cell)
                column += cell.columns
            rows.append(row)
            above = here
        body = (index for index, row in enumerate(kept) if not is_on(row, "trPr/tblHeader"))
        yield 0, f"{notation.table(rows, header_rows=next(body, 0))}\n\n"

    def _runs(self, parent: Element, styles: list[Element]) -> str:
        """Word splits text into runs anywhere, so runs that look alike are joined first."""
        runs = [self._run(it, styles) for it in _within(parent, ("r", "oMath", "oMathPara"))]
        pieces = []
        for (position, is_struck), alike in groupby(filter(None, runs), key=lambda run: run[1:]):
            text = "".join(run[0] for run in alike)
            if position == "superscript":
                text = notation.superscript(text)
            elif position == "subscript":
                text = notation.subscript(text)
            pieces.append(notation.struck(text) if is_struck else text)
        return "".join(pieces)

    def _run(self, run: Element, styles: list[Element]) -> tuple[str, str, bool] | None:
        """Return a run's text, whether it is raised or lowered, and whether it is struck out."""
        if run.tag != "r":
            return equation(run), "", False
        sources = [run, *self.document.styles.chain(value(run, "rPr/rStyle")), *styles]
        look = Element("rPr")
        look.extend(setting for source in sources for setting in source.iterfind("rPr/*"))
        is_hidden = is_on(look, "vanish")
        font = next((it.get("ascii", "") for it in look.findall("rFonts")), "")
        text = ""
        for child in run:
            if child.tag == "fldChar":
                shown = self._field_mark(child)
                text += "" if is_hidden else shown
            elif not is_hidden and not any(self.fields):
                text += self._content(child, font, styles)
        if not text:
            return None
        position = "" if text.startswith("[^") else value(look, "vertAlign")
        return text, position, is_on(look, "strike") or is_on(look, "dstrike")

    def _field_mark(self, mark: Element) -> str:
        """Track the open fields. A checkbox or a drop-down keeps its value in its first mark."""
        kind = mark.get("fldCharType")
        if kind != "begin":
            self.fields[-1:] = [False] if kind == "separate" and self.fields else []
            return ""
        self.fields.append(True)
        box, menu = mark.find("ffData/checkBox"), mark.find("ffData/ddList")
        if box is not None:
            state = "default" if box.find("checked") is None else "checked"
            return notation.checkbox(is_on(box, state))
        if menu is not None:
            index = int(value(menu, "result", value(menu, "default", "0")))
            return "".join(value(it, ".") for it in menu.findall("listEntry")[index : index + 1])
        return ""

    def _content(self, element: Element, font: str, styles: list[Element]) -> str:
        match element.tag:
            case "t":
                return drawings.in_font(element.text or "", font)
            case "sym":
                return drawings.in_font(
                    chr(int(element.attrib["char"], 16)), element.get("font", "")
                )
            case "footnoteReference" | "endnoteReference" | "commentReference":
                mark, note = self.document.note(element.tag.removesuffix("Reference"), element)
                self.attached.append(note)
                return mark
            case "ruby":
                base, guide = (
                    "".join(self._runs(it, styles) for it in element.findall(name))
                    for name in ("rubyBase", "rt")
                )
                return f"{base}({guide})"
            case "txbxContent":
                self.attached.append(_Story(self.document, self.part).text(element))
                return ""
            case "textpath":  # WordArt, which is how a watermark is stored.
                self.attached.append(element.get("string", ""))
            case "graphicData":
                self.attached.append(drawings.graphic(element, self.part))
            case "inline" | "anchor" if is_true(element.find("docPr"), "hidden"):
                return ""
            case "inline" | "anchor" if element.find("graphic/graphicData/pic") is not None:
                return drawings.picture(element.find("docPr"))
            case "pic":  # This one is in a group or on a canvas.
                return drawings.picture(element.find("*/cNvPr"))
            case "shape" if element.find("imagedata") is not None:  # This is the older form.
                self.attached += [self._content(child, font, styles) for child in element]
                return notation.picture(element.get("alt", ""))
            case "rPr":
                return ""
        inside = "".join(self._content(child, font, styles) for child in element)
        return _CHARACTERS.get(element.tag, inside)


def _within(parent: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    """Yield the nearest descendants with these tags, through any wrappers."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _within(child, tags)


def _runs_on(paragraph: Element, styles: list[Element], *, is_empty: bool) -> bool:
    """Return whether a paragraph's end is deleted or hidden, so that it takes no number."""
    if is_on(paragraph, "pPr/rPr/del") or is_on(paragraph, "pPr/rPr/moveFrom"):
        return True
    is_hidden = is_on(paragraph, "pPr/rPr/vanish") or is_on(first(styles, "rPr/vanish"), ".")
    is_section_end = paragraph.find("pPr/sectPr") is not None
    return is_empty and (is_hidden or is_section_end)


def _continues(cell: Element, merge: str) -> bool:
    return cell.find(f"tcPr/{merge}") is not None and value(cell, f"tcPr/{merge}") != "restart"


def _imported(part: Part) -> Iterator[Block]:
    """Read a file that a program embedded for Word to convert when the document is opened."""
    suffix = part.name.rpartition(".")[2]
    if part.data.startswith(b"PK\x03\x04"):
        return _Document(part.data).blocks()
    if suffix in ("htm", "html", "xhtml"):
        return prose.html_blocks(part.data)
    if suffix == "txt":
        return prose.plain_blocks(part.data)
    if suffix in ("mht", "mhtml"):
        for page in email.message_from_bytes(part.data).walk():
            content = page.get_payload(decode=True)
            if page.get_content_type() == "text/html" and isinstance(content, bytes):
                return prose.html_blocks(as_utf8(content, page.get_content_charset()))
    problem = f"has text in an embedded .{suffix} file. Open it in Word, and save it again."
    raise Unreadable("unsupported", problem)
