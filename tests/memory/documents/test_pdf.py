import io

import pytest
from fpdf import FPDF
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject

from tests.memory.documents.samples import text_of


def drawn(*texts, angle=0):
    """Each text is (x, y, words) or (x, y, words, size), in points from the top left."""
    document = FPDF(unit="pt", format=(800, 800))
    document.add_page()
    with document.rotation(angle, 400, 400):
        for x, y, words, *size in texts:
            document.set_font("courier", size=size[0] if size else 10)
            document.text(x, y, words)
    return bytes(document.output())


def annotated(data, *annotations):
    """Each annotation is given in PDF's own syntax."""
    writer, file = PdfWriter(io.BytesIO(data)), io.BytesIO()
    for source in annotations:
        stream = io.BytesIO(f"<<{source}>> ".encode())
        writer.add_annotation(0, DictionaryObject.read_from_stream(stream, None))
    writer.write(file)
    return file.getvalue()


@pytest.mark.parametrize("angle", [0, 90])
def test_a_table_drawn_by_columns_keeps_its_rows_and_empty_cells(angle):
    columns = [["Item", "Tea", "Cake", "Jam"], ["Qty", "1", "", "2"], ["Price", "25", "7", "3"]]
    cells = [
        (50 + 90 * x, 100 + 14 * y, text)
        for x, column in enumerate(columns)
        for y, text in enumerate(column)
    ]
    assert text_of("a.pdf", drawn(*cells, (50, 40, "Title"), angle=angle)) == (
        "Title\n| Item | Qty | Price |\n| Tea | 1 | 25 |\n| Cake |  | 7 |\n| Jam | 2 | 3 |"
    )


def test_a_number_at_the_right_of_its_column_stays_under_its_heading():
    header = (50, 100, "Name"), (150, 100, "Debit"), (250, 100, "Credit")
    rows = (50, 114, "Rent"), (220, 114, "500"), (50, 128, "Pay"), (320, 128, "900")
    assert text_of("a.pdf", drawn(*header, *rows)) == (
        "| Name | Debit | Credit |\n| Rent | 500 |  |\n| Pay |  | 900 |"
    )


def test_columns_of_prose_are_read_one_after_the_other():
    lines = [
        (x, 100 + 12 * number, f"Line {number} of the column that is at {x}")
        for x in (50, 300)
        for number in range(5)
    ]
    found = text_of("a.pdf", drawn(*lines))
    assert list(filter(None, found.splitlines())) == [text for _, _, text in lines]


def test_raised_and_lowered_text_is_not_joined_to_its_neighbours():
    texts = (50, 100, "10"), (62, 96, "3", 7), (66.2, 100, " H"), (78.2, 102, "2", 7)
    assert text_of("a.pdf", drawn(*texts, (82.4, 100, "O"))) == "10³ H₂O"


def test_values_printed_onto_a_form_follow_their_labels():
    form = (50, 100, "Name: ________ Age: ____"), (50, 160, "Sign below"), (50, -50, "Off the page")
    found = text_of("a.pdf", drawn(*form, (90, 99, "Ann"), (172, 99, "41")))
    assert found == "Name: ________ Ann Age: ____ 41\nSign below"


def test_a_filled_form_and_its_comments_are_read():
    labels = ["Policy:", "Plan:", "Smoker:", "Agreed:", "Secret:", "Note:"]
    page = drawn(*((50, 100 + 50 * index, label) for index, label in enumerate(labels)))

    def at(index):
        return f"/Rect [95 {696 - 50 * index} 200 {710 - 50 * index}]"

    data = annotated(
        page,
        f"/Subtype /Widget {at(0)} /Parent <</FT /Tx /T (policy) /V (P-7)>>",
        f"/Subtype /Widget {at(1)} /FT /Ch /T (plan) /V (g) /Opt [[(s) (Silver)] [(g) (Gold)]]",
        f"/Subtype /Widget {at(2)} /AS /Off /Parent <</FT /Btn /V /No>>",
        f"/Subtype /Widget {at(3)} /FT /Btn /V /Yes /AS /Yes",
        f"/Subtype /Widget {at(4)} /FT /Tx /V (hidden) /F 2",
        f"/Subtype /FreeText {at(5)} /Contents (Typed)",
        f"/Subtype /Text {at(0)} /T (Bo) /Contents (Check this)",
        "/Subtype /StrikeOut /Rect [48 447 82 460]",
    )
    assert text_of("a.pdf", data).splitlines() == [
        *("Policy: [policy: P-7]", "Plan:\t[plan: Gold]", "Smoker: ☐", "Agreed: ☒", "Secret:"),
        *("Note:\tTyped", "[Comment by Bo: Check this]", "[Struck out: Note:]"),
    ]
