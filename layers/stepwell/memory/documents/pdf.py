"""Reads a PDF one page at a time. The work is capped, since a small file can ask for any amount.

pypdf reads the file's objects, and PDFium, which draws PDFs in Chrome, finds each character and its
position.
"""

import ctypes
import io
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any

from stepwell.memory.documents import pdf_annotations
from stepwell.memory.documents.notation import UNREAD_PICTURE
from stepwell.memory.documents.pdf_annotations import Box
from stepwell.memory.documents.pdf_layout import Span, page_text
from stepwell.memory.documents.sections import Section, Unreadable

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 10_000
MAX_PAGE_BYTES = 10_000_000  # The most unpacked drawing instructions that one page may have.
# A file may run FREE_WORK bytes of instructions, plus WORK_PER_BYTE for each byte of its size.
FREE_WORK = 20_000_000
WORK_PER_BYTE = 50
_PAGES_AT_ONCE = 50  # Both libraries keep what they have parsed, until they are told to forget it.
_VALUE_SIZE = 10  # The font size that a form's value is taken to have, in points.
_PICTURE_SHARE = 0.05  # Images that fill less of a page with text are logos and icons.
_STAMP_CHARACTERS = 200  # A scan may have this much text on it, such as a stamp or a page number.
_BLANK_PAGE_SHAPES = 10
_MOST_IMAGES = 200  # How many of a page's images are measured.

_DRAW = re.compile(rb"(/[^\s/]{1,127})\s+Do\b")
# PDFium reports a hyphen at the end of a line as U+0002 or U+FFFE. Any other control character is a
# shape that its font gives no meaning for.
_SPELLINGS = dict.fromkeys([*range(9), *range(14, 32)], "\ufffd") | str.maketrans(
    {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\x02": "-", "\ufffe": "-"}
)


def pages(data: bytes, first: int = 1) -> Iterator[Section]:
    from pypdfium2 import PdfDocument

    reader, work = _open(data), _Work(FREE_WORK + WORK_PER_BYTE * len(data))
    if getattr(reader.root_object.get("/NeedsRendering"), "value", False):
        raise Unreadable("unsupported", "is a form that only Acrobat draws. Print it to a new PDF.")
    has_text, has_pictures = first > 1, False
    # Pages wait here until some text is found, so that a scan is refused before any is stored.
    waiting: list[Section] = []
    for start in range(first - 1, len(reader.pages), _PAGES_AT_ONCE):
        with closing(PdfDocument(data)) as document:
            for index in range(start, min(start + _PAGES_AT_ONCE, len(reader.pages))):
                page = reader.pages[index]
                work.charge(page)
                with closing(document[index]) as drawn:
                    text, remarks = _read_page(page, drawn)
                has_text = has_text or bool(text)
                has_pictures = has_pictures or UNREAD_PICTURE in remarks
                whole = "\n".join([text, *remarks]).translate(_SPELLINGS)
                waiting.append(Section(whole, page=index + 1))
                if has_text:
                    yield from waiting
                    waiting.clear()
        reader.resolved_objects.clear()
    if has_pictures and not has_text:
        raise Unreadable("scanned", "holds pictures of pages, but no text. Run it through OCR.")
    yield from waiting


def page_count(data: bytes) -> int:
    return len(_open(data).pages)


def _open(data: bytes) -> "PdfReader":
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(data))
    # Many PDFs restrict only printing or editing, and open with the empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("encrypted", "is protected by a password. Save a copy without one.")
    if len(reader.pages) > MAX_PAGES:
        raise Unreadable("unsupported", f"has over {MAX_PAGES:,} pages. Split it.")
    return reader


def _read_page(page: "PageObject", drawn: Any) -> tuple[str, list[str]]:
    """Return a page's text and the remarks on it. Text at each angle is laid out by itself."""
    characters = drawn.get_textpage()
    by_angle = _characters(characters, drawn.get_bbox())
    angles = sorted(by_angle, key=lambda angle: -len(by_angle[angle])) or [0]
    values = [_value(text, box, angles[0]) for text, box in pdf_annotations.placed(page)]
    texts = [page_text(by_angle[angle], values if angle == angles[0] else []) for angle in angles]
    remarks = pdf_annotations.remarks(page, lambda box: characters.get_text_bounded(*box))
    text = "\n\n".join(texts).strip()
    has_picture = _has_large_picture(drawn, characters) if text else _has_drawing(drawn)
    return text, list(filter(None, [UNREAD_PICTURE if has_picture else "", *remarks]))


def _has_drawing(drawn: Any) -> bool:
    """Whether a page shows an image, or more shapes than a blank page's background and border."""
    from pypdfium2 import raw

    kinds = (it.type for it in drawn.get_objects())
    return any(
        kind == raw.FPDF_PAGEOBJ_IMAGE or count > _BLANK_PAGE_SHAPES
        for count, kind in enumerate(kinds, 1)
    )


def _has_large_picture(drawn: Any, characters: Any) -> bool:
    """Whether images fill much of a page. A background, or a scan under its OCR, does not count."""
    from pypdfium2 import raw

    width, height = drawn.get_size()
    area = 0.0
    for image in islice(drawn.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]), _MOST_IMAGES):
        left, bottom, right, top = box = _bounds_on_page(image)
        if len(characters.get_text_bounded(*box)) < _STAMP_CHARACTERS:
            area += (right - left) * (top - bottom)
    return bool(area > _PICTURE_SHARE * width * height)


def _bounds_on_page(image: Any) -> Box:
    """PDFium gives the bounds of an object in a form by that form's coordinates."""
    box: Box = image.get_bounds()
    form = image.container
    while form is not None:
        box, form = form.get_matrix().on_rect(*box), form.container
    return box


def _characters(characters: Any, visible: Box) -> dict[int, list[Span]]:
    """Return the characters that are on the page, by the angle of their baseline in degrees."""
    from pypdfium2 import raw

    found: dict[int, list[Span]] = defaultdict(list)
    handle, matrix, edges = characters.raw, raw.FS_MATRIX(), raw.FS_RECTF()
    x, y, angle = ctypes.c_double(), ctypes.c_double(), 0
    for index in range(characters.count_chars()):
        text = chr(raw.FPDFText_GetUnicode(handle, index) or 0xFFFD)
        if text.isspace():
            if angle in found:
                found[angle].append(Span(text, 0, 0, 0, 0))
            continue
        raw.FPDFText_GetLooseCharBox(handle, index, edges)
        box = edges.left, edges.bottom, edges.right, edges.top
        if box[2] < visible[0] or box[3] < visible[1] or box[0] > visible[2] or box[1] > visible[3]:
            continue
        raw.FPDFText_GetMatrix(handle, index, matrix)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        size = raw.FPDFText_GetFontSize(handle, index)
        turn = math.degrees(math.atan2(matrix.b * size, matrix.a * size))
        angle = round(turn / 15) * 15 % 360  # The lines of a scan are each a little askew.
        left, _, right, _ = _upright(box, angle)
        baseline = _upright((x.value, y.value, x.value, y.value), angle)[1]
        height = abs(size) * math.hypot(matrix.c, matrix.d)
        if height < 2:  # A Type 3 font may have its size built into its shapes.
            height = max(1.5 * (box[3] - box[1]), 2 * (right - left), 1)
        found[angle].append(Span(text, left, right, baseline, height))
    return found


def _value(text: str, box: Box, angle: int) -> Span:
    """Place a form's value on the first line of its box."""
    left, bottom, right, top = _upright(box, angle)
    baseline = max((bottom + top) / 2 - _VALUE_SIZE / 3, top - 1.5 * _VALUE_SIZE)
    return Span(text, left, right, baseline, _VALUE_SIZE)


def _upright(box: Box, angle: int) -> Box:
    """Turn a box so that text at this angle runs from left to right."""
    if not angle:
        return box
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    corners = [(x, y) for x in box[::2] for y in box[1::2]]
    xs = [x * cosine + y * sine for x, y in corners]
    ys = [y * cosine - x * sine for x, y in corners]
    return min(xs), min(ys), max(xs), max(ys)


class _Work:
    """Counts a page's instructions before they run. A form's count each time that it is drawn."""

    def __init__(self, allowed: int) -> None:
        self._left = allowed

    def charge(self, page: "PageObject") -> None:
        contents = page.get_contents()
        data = b"" if contents is None else contents.get_data()
        self._left -= _cost(data, page.get("/Resources"), {})
        if self._left < 0 or len(data) > MAX_PAGE_BYTES:
            raise Unreadable("unsupported", "is too intricate to read. Print it to a new PDF.")


def _cost(instructions: bytes, resources: Any, known: dict[int, int]) -> int:
    """`known` holds the cost of each form that has been seen, by the form's identity."""
    resources = resources and resources.get_object()
    forms = resources["/XObject"] if resources and "/XObject" in resources else None
    cost = len(instructions)
    for name in _DRAW.findall(instructions) if isinstance(forms, dict) else []:
        reference = forms.get(name.decode("latin-1"))  # type: ignore[union-attr]
        form = reference and reference.get_object()
        if isinstance(form, dict) and form.get("/Subtype") == "/Form":
            if id(form) not in known:
                known[id(form)] = 0  # A form that draws itself is not run again.
                data = form.get_data()  # type: ignore[attr-defined]
                known[id(form)] = _cost(data, form.get("/Resources", resources), known)
            cost += known[id(form)]
    return cost
