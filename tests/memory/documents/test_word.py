import io
import zipfile

import pytest

from stepwell.memory.documents.reading import Unreadable, read
from tests.memory.documents.samples import strict, text_of

BASE = "http://schemas.openxmlformats.org"
LINKS = f"{BASE}/officeDocument/2006/relationships"
SPACES = (
    f'xmlns:w="{BASE}/wordprocessingml/2006/main" xmlns:m="{BASE}/officeDocument/2006/math" '
    f'xmlns:r="{LINKS}" xmlns:mc="{BASE}/markup-compatibility/2006" '
    f'xmlns:a="{BASE}/drawingml/2006/main" xmlns:d="{BASE}/drawingml/2006/diagram"'
)


def word(body, files=None, **parts):
    """Each keyword is a part, and is also the kind and the id of the link to it."""

    def links(targets):
        listed = "".join(
            f'<Relationship Id="{name}" Type="{LINKS}/{name}" Target="{target}"/>'
            for name, target in targets.items()
        )
        return f'<Relationships xmlns="{BASE}/package/2006/relationships">{listed}</Relationships>'

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("_rels/.rels", links({"officeDocument": "/word/Main.xml"}))
        document = f"<w:document {SPACES}><w:body>{body}</w:body></w:document>"
        archive.writestr("word/main.xml", document)
        targets = {name: f"{name}.xml" for name in parts} | {name: name for name in files or {}}
        archive.writestr("word/_rels/main.xml.rels", links(targets))
        for name, xml in parts.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {SPACES}>{xml}</w:{name}>")
        for name, content in (files or {}).items():
            archive.writestr(f"word/{name}", content)
    return file.getvalue()


def seen(body, **parts):
    data = word(body, **parts)
    assert text_of("a.docx", strict(data)) == text_of("a.docx", data)
    return text_of("a.docx", data)


def w(tag, *inside, **attributes):
    listed = "".join(f' w:{name}="{value}"' for name, value in attributes.items())
    return f"<w:{tag}{listed}>{''.join(inside)}</w:{tag}>"


def m(tag, *inside):
    content = (it if it.startswith("<") else f"<m:r><m:t>{it}</m:t></m:r>" for it in inside)
    return f"<m:{tag}>{''.join(content)}</m:{tag}>"


def r(text, *look):
    return w("r", w("rPr", *look), w("t", text))


def p(*inside):
    return w("p", *(it if it.startswith("<") else r(it) for it in inside))


def tc(text, *settings):
    return w("tc", w("tcPr", *settings), text if text.startswith("<") else p(text))


def tr(*cells):
    return w("tr", *(it if it.startswith("<") else tc(it) for it in cells))


def mark(kind, *inside):
    return w("r", w("fldChar", *inside, fldCharType=kind))


def box(text):
    return w("txbxContent", p(text))


RAISED, LOWERED = w("vertAlign", val="superscript"), w("vertAlign", val="subscript")
CODE = w("r", w("instrText", "IF"))
MENU = w("ddList", w("result", val=1), w("listEntry", val="Red"), w("listEntry", val="Blue"))

BODIES = {
    "tracked changes": (
        p("Pay ", w("del", w("r", w("delText", "5"))), w("ins", r("7")), w("moveFrom", r("x")))
        + p(w("pPr", w("rPr", w("del"))), w("moveTo", r("One ")))
        + p("line"),
        "Pay 7\n\nOne line",
    ),
    "hidden text": (p("a", r("b", w("vanish")), r("c", w("vanish", val=0))), "ac"),
    "raised and struck text": (
        p("10", r("-", RAISED), r("3", RAISED), " CO", r("2", LOWERED), " x", r("n", RAISED))
        + p(r("£9", w("strike")), " 1", r("st", RAISED)),
        "10⁻³ CO₂ x^(n)\n\n~~£9~~ 1st",
    ),
    "special characters": (
        p("5", w("r", w("tab"), w("noBreakHyphen"), w("t", "6"), w("br")))
        + p(w("r", w("sym", font="Symbol", char="F0B3")), "5", r("m", w("rFonts", ascii="Symbol"))),
        "5\t-6\n\n\n≥5μ",
    ),
    "fields": (
        p(
            *(mark("begin"), CODE, mark("begin"), CODE, mark("separate"), "inner", mark("end")),
            *(mark("separate"), "Dear", mark("end"), w("fldSimple", r(" Ann "), instr="REF")),
            *(mark("begin", w("ffData", w("checkBox", w("checked")))), CODE, mark("end")),
            *(mark("begin", w("ffData", MENU)), CODE, mark("end"), "."),
        ),
        "Dear Ann ☒Blue.",
    ),
    "content controls": (
        w("sdt", w("sdtContent", p(w("sdt", w("sdtContent", r("a"))), w("hyperlink", r("b"))))),
        "ab",
    ),
    "text boxes": (
        p(
            "Before",
            w(
                "r",
                f"<mc:AlternateContent><mc:Choice>{box('Boxed')}</mc:Choice>"
                f"<mc:Fallback>{box('Boxed')}</mc:Fallback></mc:AlternateContent>",
            ),
            " after",
        ),
        "Before after\n\nBoxed",
    ),
    "equations": (
        p(
            m(
                "oMath",
                "2",
                m("f", m("num", "a+b"), m("den", m("rad", m("deg"), m("e", "c")))),
                m("sSup", m("e", m("d", m("e", "x-1"))), m("sup", "2")),
            )
        ),
        "2((a+b)/(√(c)))(x-1)²",
    ),
    "labels and values": (
        w("tbl", tr("Name", "Ann"), tr("Policy", "P|7")),
        "| Name | Ann |\n| Policy | P\\|7 |",
    ),
    "merged cells and gaps": (
        w(
            "tbl",
            tr(w("trPr", w("tblHeader")), "Plan", "Area", "Price"),
            tr(tc("Basic", w("vMerge", val="restart")), "North", "10"),
            tr(tc("", w("vMerge")), w("sdt", w("sdtContent", tc("South"))), "12"),
            tr(w("trPr", w("del")), "Gone", "West", "0"),
            tr(w("trPr", w("gridBefore", val=2)), "14"),
            tr(tc("Total", w("gridSpan", val=2)), "36"),
        ),
        "| Plan | Area | Price |\n| --- | --- | --- |\n| Basic | North | 10 |\n"
        "| Basic | South | 12 |\n|  |  | 14 |\n| Total | Total | 36 |",
    ),
    "nested cells": (
        w("tbl", tr(tc(p("1") + p("2")), tc(w("tbl", tr("a", "b"), tr("c", "d")) + p()))),
        "| 1<br>2 | \\| a \\| b \\|<br>\\| c \\| d \\| |",
    ),
}


@pytest.mark.parametrize("kind", BODIES)
def test_the_body_reads_as_it_looks(kind):
    body, expected = BODIES[kind]
    assert seen(body) == expected


def level(index, form, text, *more):
    look = w("start", val=1), w("numFmt", val=form), w("lvlText", val=text)
    return w("lvl", *look, *more, ilvl=index)


def item(text, depth=0, name=1):
    return p(w("pPr", w("numPr", w("ilvl", val=depth), w("numId", val=name))), text)


NUMBERING = (
    w(
        "abstractNum",
        level(0, "decimal", "%1."),
        level(1, "decimal", "%1.%2", w("pStyle", val="Sub")),
        level(2, "lowerRoman", "(%3)"),
        abstractNumId=0,
    )
    + w("num", w("abstractNumId", val=0), numId=1)
    + w("num", w("abstractNumId", val=0), w("lvlOverride", w("startOverride", val=7)), numId=2)
)


def test_lists_have_the_numbers_that_word_draws():
    styles = w("style", w("pPr", w("numPr", w("numId", val=1))), styleId="Sub")
    body = item("a") + p(w("pPr", w("pStyle", val="Sub")), "b") + item("c", 2) + item("d", 2)
    body += item("plain", name=0) + item("e") + item("f", 1) + item("g", 0, 2) + item("h", 0, 2)
    lines = seen(body, numbering=NUMBERING, styles=styles).split("\n\n")
    assert "|".join(map(str.strip, lines)) == "1. a|1.1 b|(i) c|(ii) d|plain|2. e|2.1 f|7. g|8. h"


def test_a_style_passes_on_its_heading_level_and_number():
    styles = w("style", w("name", val="heading 1"), styleId="berschrift1") + w(
        "style",
        w("basedOn", val="berschrift1"),
        w("pPr", w("numPr", w("numId", val=1))),
        styleId="Clause",
    )
    heading = w("pPr", w("pStyle", val="Clause"))
    body = p(heading, "Terms") + p("Pay.") + p(heading, "Long " * 50 + "end") + p("More.")
    first, second = read("a.docx", word(body, styles=styles, numbering=NUMBERING))
    assert (first.heading, first.text) == ("1. Terms", "Pay.")
    assert second.text.endswith("Long end\n\nMore.")


def test_headers_footers_and_notes_are_read():
    references = (
        '<w:headerReference w:type="default" r:id="hdr"/>'
        '<w:headerReference w:type="first" r:id="unused"/><w:footerReference r:id="ftr"/>'
    )
    notes = (w("r", w(f"{kind}Reference", id=5)) for kind in ("footnote", "endnote", "comment"))
    text = seen(
        p("Costs 10", *notes) + p("Next") + w("sectPr", references),
        hdr=p("Contract 9"),
        ftr=p("Draft"),
        unused=p("Never shown"),
        footnotes=w("footnote", p("Before tax"), id=5),
        endnotes=w("endnote", p("See annex"), id=5),
        comments=w("comment", p("Too low"), id=5, author="Bo"),
    )
    assert text.split("\n\n") == [
        *("[Header: Contract 9]", "[Footer: Draft]", "Costs 10[^1][^i]", "[^1]: Before tax"),
        *("[^i]: See annex", "[Comment by Bo: Too low]", "Next"),
    ]


def test_smartart_is_a_nested_list():
    points = "".join(
        f'<d:pt modelId="{name}"><d:t><a:p><a:r><a:t>{name}</a:t></a:r></a:p></d:t></d:pt>'
        for name in ("Clerk", "Chief")
    )
    model = f'<d:ptLst>{points}</d:ptLst><d:cxnLst><d:cxn srcId="Chief" destId="Clerk"/></d:cxnLst>'
    body = p(w("r", w("drawing", '<a:graphicData><d:relIds r:dm="data"/></a:graphicData>')))
    assert seen(body, data=model) == "- Chief\n  - Clerk"


def test_an_embedded_file_is_read_or_refused():
    files = {"a.html": "<p>Café", "b.docx": word(p("Inner")), "c.rtf": r"{\rtf1 x}"}
    body = '<w:altChunk r:id="a.html"/><w:altChunk r:id="b.docx"/>'
    assert text_of("a.docx", word(body, files)) == "Café\n\nInner"
    with pytest.raises(Unreadable, match=r"embedded \.rtf"):
        text_of("a.docx", word('<w:altChunk r:id="c.rtf"/>', files))
