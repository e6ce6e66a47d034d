import cProfile
import io
import json
import zipfile

import docx
import pytest
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NumberObject, StreamObject

from stepwell import isolation
from stepwell.memory.documents import pdf as pdf_reader
from stepwell.memory.documents.chunks import CHUNK_BYTES, chunks
from stepwell.memory.documents.extraction import read_attachment
from stepwell.memory.documents.reading import Section, Unreadable, read
from tests.memory.documents.samples import pdf, word_of

TEXTS = {
    "a.md": (
        "# Café\nOpen.\n```\n# code\n```\n\nHours\n---\nNine.\n## Closed\n",
        [
            ("Café", "Open.\n```\n# code\n```"),
            ("Café > Hours", "Nine."),
            ("Café > Closed", "Closed"),
        ],
    ),
    "a.TXT": ("# Café\nOpen.\n", [(None, "# Café\nOpen.")]),
    "a.csv": (
        'name,price\n\nCafé,"1,5"\n"two\nlines",2\n',
        [("rows 3-4", "name: Café; price: 1,5\nname: two lines; price: 2")],
    ),
    "a.json": (
        '{"shop": {"name": "Café",\n"open": true}}',
        [("shop", "shop.name: Café; shop.open: true")],
    ),
    "a.jsonl": ('{"a": "Café"}\n\n{"a": [1, 2]}\n', [("lines 1-3", "a: Café\na: 1; a: 2")]),
    "a.html": ("<script>x</script><h1>Café</h1>\n<p>a_b &amp; c</p>", [("Café", "a_b & c")]),
}


def parts(name, data):
    return [(section.heading, section.text) for section in read(name, data)]


@pytest.mark.parametrize("name", TEXTS)
def test_text_reads_the_same_however_it_was_saved(name):
    text, expected = TEXTS[name]
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        for ending in ("\n", "\r\n", "\r"):
            assert parts(name, text.replace("\n", ending).encode(encoding)) == expected


@pytest.mark.parametrize(
    "text", ["a;b\n1,5;2", "sep=;\na;b\n1,5;2", "a\tb\n1,5\t2", 'a, b\n"1,5", 2']
)
def test_a_spreadsheets_delimiter_is_found(text):
    assert [text for _, text in parts("a.csv", text.encode())] == ["a: 1,5; b: 2"]


def test_a_title_above_a_table_does_not_name_its_columns():
    for title in ("Prices", "Prices;;"):
        [(_, text)] = parts("a.csv", f"{title}\n\na;b;c\n1,5;2;3\n".encode())
        assert text == "Prices\na: 1,5; b: 2; c: 3"


def test_a_pdf_gives_pages_and_can_be_resumed():
    data = pdf("One", None, "Three", password="")
    pages = [Section("One", 1), Section("[Picture that is not read]", 2), Section("Three", 3)]
    assert list(read("scan", data)) == pages
    assert list(read("a.pdf", data, first_page=2)) == pages[1:]
    assert list(read("a.pdf", data, first_page=4)) == []


def test_word_gives_tables_in_their_place():
    document, file = docx.Document(), io.BytesIO()
    document.add_heading("Prices", 1)
    table = document.add_table(2, 2)
    for index, text in enumerate(["item", "cost", "tea", "3"]):
        table.cell(*divmod(index, 2)).text = text
    document.add_heading("Notes", 2)
    document.add_paragraph("Cash only.")
    document.save(file)
    expected = [("Prices", "| item | cost |\n| tea | 3 |"), ("Prices > Notes", "Cash only.")]
    assert parts("a.docx", file.getvalue()) == expected


def zip_bomb():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", bytes(41_000_000))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "status", "words"),
    [
        ("a.pdf", lambda: pdf(None), "scanned", "OCR"),
        ("a.pdf", lambda: pdf("x", password="p"), "encrypted", "password"),
        ("a.pdf", lambda: pdf("x")[:300], "corrupt", "damaged"),
        ("a.docx", lambda: b"words", "corrupt", "damaged"),
        ("a.docx", zip_bomb, "unsupported", "unpacked"),
        ("a.xlsx", lambda: b"PK", "unsupported", "Save it as"),
        ("a.md", lambda: b"\xef\xbb\xbf \n", "empty", "no text"),
        ("a.txt", lambda: "Café au lait".encode("cp1252"), "corrupt", "Save it as UTF-8"),
        ("a.txt", lambda: b"binary\x00", "corrupt", "binary"),
        ("a.jsonl", lambda: b"{}\n{oops}", "corrupt", "line 2"),
        ("a.json", lambda: b"[" * 100_000, "corrupt", "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, make, status, words):
    with pytest.raises(Unreadable, match=f"^{name} .*{words}") as raised:
        list(read(name, make()))
    assert raised.value.status == status


def test_forms_that_draw_each_other_a_billion_times_are_cut_short(monkeypatch):
    monkeypatch.setattr(pdf_reader, "FREE_WORK", 0)
    monkeypatch.setattr(pdf_reader, "WORK_PER_BYTE", 1)
    writer, file = PdfWriter(io.BytesIO(pdf("x"))), io.BytesIO()
    page = writer.pages[0]
    resources = page["/Resources"]
    for _ in range(9):
        form = StreamObject()
        form.set_data(b"/F Do " * 10)
        form[NameObject("/Subtype")] = NameObject("/Form")
        form[NameObject("/BBox")] = ArrayObject([NumberObject(0)] * 4)
        form[NameObject("/Resources")] = resources
        drawn = DictionaryObject({NameObject("/F"): writer._add_object(form)})
        resources = DictionaryObject({**resources, NameObject("/XObject"): drawn})
    page[NameObject("/Resources")], page[NameObject("/Contents")] = resources, drawn.raw_get("/F")
    writer.write(file)
    with pytest.raises(Unreadable, match="too intricate"):
        list(read("a.pdf", file.getvalue()))


def test_sections_come_before_the_file_has_been_read():
    sections = read("a.csv", b"a,b\n" + b"1,2\n" * 50_000 + b"\xff")
    assert next(sections).text.startswith("a: 1; b: 2")
    with pytest.raises(Unreadable):
        list(sections)


@pytest.mark.parametrize("unit", ["Item {} is here. ", "第{}项在这里。", "w{} ", "line {}\n"])
def test_chunks_fit_and_lose_nothing(unit):
    units = [unit.format(number) for number in range(500)]
    made = list(chunks([Section("".join(units), 2, "H"), Section("x" * 5000, 3)]))
    assert all(len(chunk.text.encode()) <= CHUNK_BYTES for chunk in made)
    kept = [chunk.text for chunk in made if (chunk.page, chunk.heading) == (2, "H")]
    assert all(any(unit.strip() in text for text in kept) for unit in units)
    assert sum(len(chunk.text) for chunk in made if chunk.page == 3) >= 5000


def calls_made(name, data):
    """A measure of work that does not depend on the machine."""
    with cProfile.Profile() as profile:
        parts(name, data)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.html", lambda n: "<ol>" + "<li>x</li>" * n),
        ("a.html", lambda n: "<table><thead>" + "<tr><td>x</td></tr>" * n),
        ("a.html", lambda n: "<table>" + "<tbody><tr><td>x</td></tr></tbody>" * n),
        ("a.csv", lambda n: "a," * n + "\n" + "x\n" * n),
    ],
)
def test_work_is_linear(name, make):
    parts(name, make(1).encode())  # Loads the libraries.
    assert calls_made(name, make(400).encode()) < 5 * calls_made(name, make(100).encode())


def test_a_numbered_list_keeps_its_numbers():
    page = '<ol start="9"><li>a<ol><li>b</li></ol></li><script>x</script><li>c</li></ol>'
    assert parts("a.html", page.encode()) == [(None, "9. a\n   1. b\n10. c")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{"a": [1.10, 0.1234567890123456789]}',
            "a: 1.10\na: 0.1234567890123456789",
        ),
        ('[{"a": null, "b": "", "c": [], "d": {}}]', 'a: null; b: ""; c: []; d: {}'),
        ('[{"a": [{"b": 1}, {"c": 2}, [3, 4]]}]', "a[0].b: 1; a[1].c: 2; a[2]: 3; a[2]: 4"),
    ],
)
def test_json_loses_no_digit_value_or_grouping(text, expected):
    assert [text for _, text in parts("a.json", text.encode())] == [expected]


LONG = "k" * 30_000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({LONG: [1] * 1000})),
        ("a.json", json.dumps({"a": {LONG: dict.fromkeys(map(str, range(1000)), 1)}})),
        ("a.jsonl", json.dumps({LONG: [1] * 1000})),
        ("a.csv", f"{LONG},b\n" + "1,2\n" * 1000),
    ],
    ids=["list", "object", "lines", "header"],
)
def test_a_long_name_is_given_whole_only_once(name, text):
    found = "".join(text for _, text in parts(name, text.encode()))
    assert found.count(LONG) == 1 and found.count(": 1") == 1000


def test_a_line_of_backticks_is_read_in_one_pass():
    line = "`" * 900_000 + " `"  # Trying each length of fence would take minutes.
    found = isolation.call(read_attachment, "a.md", line.encode(), "text/markdown", seconds=10)
    assert found == {"text": line}


def test_word_with_millions_of_empty_elements_is_not_parsed():
    with pytest.raises(Unreadable, match="too large once it is unpacked"):
        parts("a.docx", word_of(b"<a/>" * 2_000_000))
