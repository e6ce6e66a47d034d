"""A picture that cannot be read leaves a note, so that the model knows something is missing."""

import io

import docx
import pytest
from fpdf import FPDF
from pptx import Presentation

from stepwell.memory.documents.notation import UNREAD_PICTURE as NOTE
from stepwell.memory.documents.reading import Unreadable, read
from tests.memory.documents.samples import PNG, pdf, text_of, word_of


def saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def test_a_scanned_page_is_noted_but_a_whole_scan_yields_nothing():
    assert text_of("a.pdf", pdf(None, "Two", " ")) == f"{NOTE}\n\nTwo"
    with pytest.raises(Unreadable, match="OCR"):
        next(read("a.pdf", pdf(None, None)))


@pytest.mark.parametrize(
    ("size", "lines", "is_noted"),
    [(500, 1, True), (40, 1, False), (500, 20, False)],
    ids=["a stamped scan", "a logo", "a scan under its text"],
)
def test_a_large_picture_is_noted_on_a_page_with_text(size, lines, is_noted):
    document = FPDF(unit="pt")
    document.set_font("helvetica")
    document.add_page()
    document.image(io.BytesIO(PNG), 20, 20, size, size)
    for line in range(lines):
        document.text(50, 100 + 14 * line, "Received on Monday")
    assert (NOTE in text_of("a.pdf", bytes(document.output()))) == is_noted


def test_word_notes_a_picture_outside_its_headings_and_margins():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].add_run().add_picture(io.BytesIO(PNG))
    document.add_picture(io.BytesIO(PNG))
    with pytest.raises(Unreadable, match="holds pictures, but no text"):
        text_of("a.docx", saved(document))
    document.add_heading("Plan", 1).add_run().add_picture(io.BytesIO(PNG))
    sections = [(it.heading, it.text) for it in read("a.docx", saved(document))]
    assert sections == [(None, NOTE), ("Plan", NOTE)]


def test_word_notes_a_picture_in_its_older_form():
    shape = b'<v:shape xmlns:v="urn:schemas-microsoft-com:vml"><v:imagedata/></v:shape>'
    body = b"<w:p><w:r><w:t>See:</w:t><w:pict>%s</w:pict></w:r></w:p>" % shape
    assert text_of("a.docx", word_of(body)) == f"See:{NOTE}"


def test_a_slide_notes_a_picture_unless_it_is_decoration():
    deck = Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Results"
    for _ in range(2):
        properties = slide.shapes.add_picture(io.BytesIO(PNG), 0, 0).element.nvPicPr.cNvPr
        del properties.attrib["descr"]
    properties.append(properties.makeelement("{urn:drawing}decorative", val="1"))
    assert text_of("a.pptx", saved(deck)) == f"Results\n\n{NOTE}"
    slide.shapes.title.text = ""
    with pytest.raises(Unreadable, match="holds pictures, but no text"):
        text_of("a.pptx", saved(deck))
