import pytest

from stepwell.memory.documents.chunks import CHUNK_BYTES, chunks
from stepwell.memory.documents.reading import Unreadable, read
from tests.memory.documents.samples import text_of

PAGES = {
    "omitted end tags": (
        "<table><tr><td>a<td>b<tr><td>c<td>d</table><ol><li>x<li>y</ol></html>after",
        "| a | b |\n| c | d |\n\n1. x\n2. y\n\nafter",
    ),
    "spans": (
        "<table><caption>Prices<tfoot><tr><td colspan=2>Total<td>22<tbody><tr><th>Plan<th>Area<th>£"
        "<tr><td rowspan=9>Basic<td>North<td>10<tr><td>South<td>12</table>",
        "Prices\n\n| Plan | Area | £ |\n| --- | --- | --- |\n| Basic | North | 10 |\n"
        "| Basic | South | 12 |\n| Total | Total | 22 |",
    ),
    "a span beside a span": (
        "<table><tr><td rowspan=2>a<td>b</tr><form></form><tr><td colspan=2>c</table>",
        "| a | b |\n| a | c |",
    ),
    "nested cells": (
        "<table><tr><td>1<br>2|3<td><table><tr><td>a<td>b</table></table>",
        "| 1<br>2\\|3 | \\| a \\| b \\| |",
    ),
    "raised and struck text": (
        "10<sup>3</sup> H<sub>2</sub>O <strike>9</strike> 5<span style='vertical-align:super'>2",
        "10³ H₂O ~~9~~ 5²",
    ),
    "list numbers": (
        "<ol type=A start=26><li>a<li>b</ol><ol reversed><li>c<li value=9>d</ol>",
        "Z. a\nAA. b\n\n2. c\n9. d",
    ),
    "blocks": (
        "<header>1</header><nav>2</nav>3<div></div>4<b><br>5<br></b>6",
        "1\n\n2\n\n3\n\n4  \n5  \n6",
    ),
    "hidden text": ("a<span hidden>b</span><p style='display: none'>c</p><!--d-->e", "ae"),
    "pictures": (
        "<p>Sales<p><img src=chart.png><p><img src=line.png alt=''>End",
        "Sales\n\n[Picture that is not read]\n\nEnd",
    ),
    "forms": (
        "<p>Name<input value=Ann><input type=hidden value=x>"
        "<p><select><option>S<option selected>M</select><p><input type=checkbox checked>Yes",
        "Name [Ann]\n\n[M]\n\n☒ Yes",
    ),
    "equations": (
        "<math><semantics><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac>"
        "<annotation>tex</annotation></semantics></math>",
        "(1/(x²))",
    ),
    "text like Markdown": ("<p># of items</p><p>3", "\\# of items\n\n3"),
    "xhtml": ('<?xml version="1.0"?><html><head><title/></head><body>a<br/>b</body>', "a  \nb"),
    "unclosed wrappers": ("<font><div>" * 1000 + "1<div>2</div>3", "1\n2\n3"),
}


@pytest.mark.parametrize("kind", PAGES)
def test_a_page_reads_as_it_looks(kind):
    page, expected = PAGES[kind]
    assert text_of("a.html", page.encode()) == expected


@pytest.mark.parametrize(
    ("name", "start", "encoding", "media_type"),
    [
        ("a.html", "<meta charset=iso-8859-1>", "cp1252", None),
        ("a.html", "<meta http-equiv=Content-Type content='x; charset=cp1252'>", "cp1252", None),
        ("a.html", "<?xml version='1.0' encoding='ISO-8859-15'?>", "iso8859-15", None),
        ("a.html", "<!-- <meta charset=koi8-r> -->", "utf-8", None),
        ("a.html", "<meta charset=utf-16>", "utf-8", None),
        ("a.html", "<meta charset=koi8-r>", "utf-16", "text/html; charset=gbk"),
        ("a.html", "<meta charset=koi8-r>", "cp1252", "text/html; charset=windows-1252"),
        ("a.txt", "", "cp1252", 'text/plain; Charset="latin1"'),
    ],
)
def test_the_declared_encoding_is_used(name, start, encoding, media_type):
    assert text_of(name, f"{start}Crème 5 €".encode(encoding), media_type) == "Crème 5 €"


@pytest.mark.parametrize("name", ["a.html", "a.md", "a.json"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_encoding_is_never_guessed(name, encoding):
    with pytest.raises(Unreadable, match="Save it as UTF-8"):
        text_of(name, '"Crème"'.encode(encoding))


def test_every_passage_of_a_long_table_has_its_header():
    rows = "".join(f"<tr><td>item {number}<td>{'é' * 40}" for number in range(900))
    page = f"<p>Before<table><tr><th>Name<th>Note{rows}</table>After"
    texts = [chunk.text for chunk in chunks(read("a.html", page.encode()))]
    assert all("| Name | Note |" in text for text in texts if "| item" in text)
    assert max(len(text.encode()) for text in texts) <= CHUNK_BYTES
    assert "".join(texts).count("| item") == 900
    assert texts[0].startswith("Before") and texts[-1].endswith("After")


def test_spans_cannot_make_a_table_of_any_size():
    page = "<table><tr>" + "<td colspan=1000 rowspan=0>x" * 3 + "<tr>" * 3000
    with pytest.raises(Unreadable, match="cells"):
        text_of("a.html", page.encode())
