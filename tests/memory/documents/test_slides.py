import io
from datetime import date

import pytest
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from stepwell.memory.documents.extraction import read_attachment
from stepwell.memory.documents.reading import PPTX, Unreadable, read
from tests.memory.documents.samples import strict

PLACE = (0, 0, 3_000_000, 3_000_000)


@pytest.fixture(scope="module")
def deck():
    deck, file = Presentation(), io.BytesIO()
    last, text, figures = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (5, 1, 6))
    last.shapes.title.text = "Spare"
    last.element.set("show", "0")
    order = deck.element.sldIdLst
    order.append(order[0])

    text.shapes.title.text = "Plan"
    body = text.placeholders[1].text_frame
    body.text = "Intro\nBuy\nCheap\nSell 10"
    body.paragraphs[2].level = 1
    for paragraph in body.paragraphs[1::2]:
        settings = paragraph._p.get_or_add_pPr()
        tag = settings.tag.replace("pPr", "buAutoNum")
        settings.append(settings.makeelement(tag, type="alphaLcParenR", startAt="2"))
    power = body.paragraphs[3].add_run()
    power.text = "3"
    power.font._element.set("baseline", "30000")
    text.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(*PLACE).text = "Deep"
    hidden = text.shapes.add_textbox(*PLACE)
    hidden.text = "Unseen"
    hidden.element.nvSpPr.cNvPr.set("hidden", "1")
    text.notes_slide.notes_text_frame.text = "Speak slowly"

    table = figures.shapes.add_table(3, 2, *PLACE).table
    for index, words in enumerate(["Plan", "Price", "Basic", "10", "", "12"]):
        table.cell(*divmod(index, 2)).text = words
    table.cell(1, 0).merge(table.cell(2, 0))
    values = CategoryChartData()
    values.categories = [date(2024, 1, 31), date(2024, 2, 29)]
    values.add_series("Sales", [None, 7])
    values.add_series("Share", [0.07, 0.5], number_format="0%")
    chart = figures.shapes.add_chart(XL_CHART_TYPE.LINE, *PLACE, values).chart
    chart.chart_title.text_frame.text = "Growth"
    deck.save(file)
    return file.getvalue()


@pytest.mark.parametrize("form", [bytes, strict])
def test_slides_read_as_they_look(deck, form):
    assert [(it.heading, it.text) for it in read("a.pptx", form(deck))] == [
        (
            "slide 1",
            "Plan\n\n- Intro\nb) Buy\n  - Cheap\nc) Sell 10³\n\nDeep\n\n[Notes: Speak slowly]",
        ),
        (
            "slide 2",
            "| Plan | Price |\n| --- | --- |\n| Basic | 10 |\n| Basic | 12 |\n\n[Chart: Growth]\n"
            "|  | Sales | Share |\n| --- | --- | --- |\n"
            "| 2024-01-31 |  | 7% |\n| 2024-02-29 | 7 | 50% |",
        ),
        ("slide 3 (hidden)", "Spare"),
    ]


def test_an_attachment_names_its_slides(deck):
    assert read_attachment("deck", deck, PPTX)["text"].startswith("[slide 1]\nPlan")


def test_slides_under_a_word_name_are_refused(deck):
    with pytest.raises(Unreadable, match=r"not a \.docx file"):
        list(read("a.docx", deck))
