import io
import json
import zipfile
from datetime import UTC, date, datetime, time, timedelta

import pytest

from stepwell.memory.documents import extraction
from stepwell.memory.documents.reading import Unreadable, read
from stepwell.memory.tables import csv_copies, workbooks
from stepwell.memory.tables.number_formats import shown
from stepwell.memory.tables.reading import XLSX
from stepwell.memory.tables.text import describe
from tests.memory.tables.samples import edited, workbook

ROWS = "Part,Cost,Left\nBolt,0.40,7\nNut,0.15,90\n"
READ = ["Part: Bolt; Cost: 0.40; Left: 7", "Part: Nut; Cost: 0.15; Left: 90"]


def lines(data, name="a.xlsx"):
    return [line for section in read(name, data) for line in section.text.splitlines()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Printed,2030-01-31,\n{ROWS}", ["Printed; 2030-01-31", *READ]),
        (f"Stock\nAuthor,Ann\nSite,Oslo\n{ROWS}", ["Stock", "Author; Ann", "Site; Oslo", *READ]),
        (f"Stock, north, May\n\n{ROWS.replace(',', ';')}", ["Stock, north, May", *READ]),
        ("Printed,2030-01-31\n\na,b\nx,1", ["Printed; 2030-01-31", "a: x; b: 1"]),
        (f"{ROWS}\ufeff{ROWS}", READ * 2),
        (f"{ROWS}\nSites\nCity,Staff\nOslo,4", [*READ, "Sites", "City: Oslo; Staff: 4"]),
        ("a,b\nx,1\n\ny,n/a\nz,2", ["a: x; b: 1", "a: y; b: n/a", "a: z; b: 2"]),
        ("a,,a\nx,y,z\nu,v,w", ["a: x; column B: y; a (3): z", "a: u; column B: v; a (3): w"]),
        (",n\nx,1\ny,2", ["column A: x; n: 1", "column A: y; n: 2"]),
        ("Site,2029,2030\nOslo,1,2", ["Site: Oslo; 2029: 1; 2030: 2"]),
        ("Size,8,10\nBoot,1,2", ["Size: Boot; 8: 1; 10: 2"]),
        (
            "Bolt,0.40\nNut,0.15",
            ["column A: Bolt; column B: 0.40", "column A: Nut; column B: 0.15"],
        ),
        (
            "note\nLeaks; refund\nLate\nx = 1;",
            ["note: Leaks; refund", "note: Late", "note: x = 1;"],
        ),
        ("note\nYes, soon\nNo, never", ["note: Yes, soon", "note: No, never"]),
        (
            "Read this sheet first\nPrices exclude tax",
            ["Read this sheet first", "Prices exclude tax"],
        ),
        (f"```csv\n{ROWS}```", READ),
        ("By,Ann,,\na,b,c,d\nw,x,y,z\n", ["By; Ann", "a: w; b: x; c: y; d: z"]),
        ("a,1/5,2/5\n\nx,on,off\ny,off,on", ["a: x; 1/5: on; 2/5: off", "a: y; 1/5: off; 2/5: on"]),
        ("By:,Ann\nTo:,Bo", ["column A: By:; column B: Ann", "column A: To:; column B: Bo"]),
        ("cost\n1,5\n2,25", ["cost: 1,5", "cost: 2,25"]),
        ('a\tb\n"Dune" is late\t12" wide', ['a: "Dune" is late; b: 12" wide']),
        ('a,b\n"x, y" ,z', ["a: x, y; b: z"]),
        ("a,b\nx,y,z", ["a; b", "[This row has more cells than the header] x; y; z"]),
    ],
)
def test_each_cell_is_read_under_its_own_column(text, expected):
    assert lines(text.encode(), "a.csv") == expected


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("a.csv", b'a,b\nx,"1 inch\ny,2\nz,3', "row 2 has a quotation mark that is not closed"),
        ("a.csv", b'a,b\nx,"1 inch\ny,"2 inch"\n', "row 2 has a quotation mark"),
        ("a.csv", "a\nCafé".encode("cp1252"), 'save it as "CSV UTF-8", or send the workbook'),
        ("a.xlsx", b"\xd0\xcf\x11\xe0", "old .xls format. Save it as"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("a.xlsx", b"<html></html>", "not a workbook"),
        ("a.xlsx", b"PK\x03\x04cut", "damaged"),
        ("a.ods", b"PK\x03\x04", "Save it as .*XLSX"),
    ],
)
def test_a_refusal_says_what_to_do(name, data, problem):
    with pytest.raises(Unreadable, match=problem):
        lines(data, name)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1e15, "General", "1000000000000000"),
        (-0.00001, "General", "-0.00001"),
        (7, "00000", "00007"),
        (7, "@", "7"),
        (0.256, "0.0%", "25.6%"),
        (5, '0"%"', "5%"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.0#", ".5"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (0, '_($* #,##0_);_($* (#,##0);_($* "-"??_);_(@_)', "$-"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (2025550123, "[<=9999999]###-####;(###) ###-####", "(202) 555-0123"),
        (12345678, "000-00-0000", "012-34-5678"),
        (1, '"Yes";;"No"', "Yes"),
        (1.5, "# ?/?", "1.5"),
        (12345.678, "0.00E+00", "12345.678"),
        (True, "General", "TRUE"),
        (datetime(2030, 2, 1, tzinfo=UTC), "mm-dd-yy", "2030-02-01"),
        (datetime(2030, 2, 1, tzinfo=UTC), "mmm-yy", "2030-02"),
        (datetime(2030, 2, 1, tzinfo=UTC), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2030-02-01"),
        (datetime(2030, 2, 1, 15, 4, tzinfo=UTC), "m/d/yy h:mm AM/PM", "2030-02-01 15:04"),
        (time(9, 30), "h:mm", "09:30"),
        (timedelta(hours=26, minutes=5), "[h]:mm:ss", "26:05:00"),
    ],
)
def test_a_value_is_read_as_its_cell_shows_it(value, number_format, text):
    assert shown(value, number_format) == text


def test_json_keeps_its_digits_and_its_repeated_keys():
    assert lines(b'{"a": 12.50, "b": 1, "b": 2}', "a.jsonl") == ["a: 12.50; b: 1; b: 2"]


def test_a_workbook_is_cited_by_sheet_and_row():
    rows = [
        ["Stock"],
        [],
        [None, "Code", "Due", "Off"],
        [None, (7, "000"), date(2030, 2, 1), (0.1, "0%")],
    ]
    found = read("a.xlsx", workbook(May=rows, Empty=[], June=[["a", "b"], ["x_x000D_\ny", "#N/A"]]))
    assert [(it.heading, it.text) for it in found] == [
        ("May > rows 1-4", "Stock\nCode: 007; Due: 2030-02-01; Off: 10%"),
        ("June > row 2", "a: x y; b: #N/A"),
    ]


def test_merged_cells_apply_to_every_row_and_column_that_they_cover():
    def merge(book):
        for cells in ("A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5", "A6:C6"):
            book["S"].merge_cells(cells)

    rows = [
        ["Hours"],
        ["Site", "May"],
        [None, "Day", "Night"],
        ["Oslo", 8, 4],
        [None, "Shut"],
        ["Draft"],
    ]
    assert lines(workbook(merge, S=rows)) == [
        "Hours",
        "Site; May",
        "Site: Oslo; May Day: 8; May Night: 4",
        "Site: Oslo; May Day: Shut; May Night: Shut",
        "Draft",
    ]


def test_what_is_hidden_is_left_out_and_announced():
    def hide(book):
        book["Old"].sheet_state = "hidden"
        book["S"].column_dimensions["B"].hidden = True
        book["S"].row_dimensions[2].hidden = True

    rows = [["a", "b", "c"], ["x", 1, 2], ["y", 3, 4]]
    assert lines(workbook(hide, S=rows, Old=rows)) == [
        "a: y; c: 4",
        "[Left out: 1 hidden row and 1 hidden column.]",
        "[This sheet is hidden, and is left out.]",
    ]


def test_a_formula_gives_its_saved_value_or_says_that_it_has_none():
    data = workbook(S=[["a", "b"], ["x", "=2-2"]])
    unsaved = ["a: x; b: [formula with no saved value: =2-2]"]
    zero, calculated = {"<v></v>": "<v>0</v>"}, {' fullCalcOnLoad="1"': ""}
    assert lines(data) == lines(edited(data, zero)) == unsaved
    assert lines(edited(data, zero | calculated)) == ["a: x; b: 0"]
    assert lines(edited(data, {'<c r="B2">': '<c r="B2" t="str">'})) == [
        "a: x",
        "[Columns with no values: b]",
    ]


@pytest.mark.parametrize(("id", "text"), [(44, "$47,515.00"), (31, "2030-02-01")])
def test_a_built_in_format_that_the_workbook_only_numbers(id, text):
    data = edited(workbook(S=[["a"], [(47515, "0%")]]), {'numFmtId="9"': f'numFmtId="{id}"'})
    assert lines(data) == [f"a: {text}"]


def test_a_sheets_stated_size_is_not_trusted():
    data = edited(workbook(S=[["a", "b"], ["x", 1]]), {'ref="A1:B2"': 'ref="A1"'})
    assert lines(data) == ["a: x; b: 1"]


def test_a_workbook_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(Unreadable, match="unpacks to over"):
        lines(workbook(S=[["a"]]))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl"])
def test_a_table_too_long_to_keep_as_text_is_still_counted(name, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_CHARACTERS", 2000)
    rows = [[f"A{n}", n] for n in range(1, 301)]
    media_type, data = {
        "a.csv": ("text/csv", "".join(f"{a},{b}\n" for a, b in [["id", "n"], *rows]).encode()),
        "a.xlsx": (XLSX, workbook(S=[["id", "n"], *rows])),
        "a.jsonl": (
            "application/jsonl",
            "\n".join(json.dumps({"id": a, "n": b}) for a, b in rows).encode(),
        ),
    }[name]
    found = extraction.read_attachment(name, data, media_type)
    assert found["text"] == "" and "Columns: id; n\n" in found["description"]
    assert f"300 {'lines' if name == 'a.jsonl' else 'rows'} of data" in found["description"]
    assert found["description"].endswith("id: A300; n: 300")


def test_a_count_that_ran_out_of_time_is_not_given_as_exact():
    assert describe(b"a,b\n" + b"x,1\n" * 100, deadline=0).startswith("More than 6 rows")


@pytest.mark.parametrize(
    ("text", "is_doubtful"),
    [
        ("Ann,Oslo\nBo,Rome", True),
        ("Boot,8,10\nShoe,1,2", True),
        (ROWS, False),
        ("1,2\n3,4", False),
    ],
)
def test_the_model_is_told_of_a_header_that_could_be_data(text, is_doubtful):
    found = extraction.read_attachment("a.csv", text.encode(), "text/csv")
    assert found["text"].startswith("[Row 1 is taken for the header.") == is_doubtful


def test_a_name_with_no_values_under_it_is_kept():
    expected = ["Ann: Bo; Oslo: Rome", "[Columns with no values: left in May]"]
    assert lines(b"Ann,Oslo,left in May\nBo,Rome,", "a.csv") == expected


def test_csv_copies_leave_out_what_is_hidden():
    def hide(book):
        book["A"].row_dimensions[3].hidden = book["A"].column_dimensions["B"].hidden = True
        book["B"].sheet_state = "hidden"

    rows = [["Day", "Pay", "Share"], [date(2030, 2, 1), 9, (0.125, "0%")], ["x", 1, 2]]
    archive = zipfile.ZipFile(io.BytesIO(csv_copies.make(workbook(hide, A=rows, B=rows))))
    assert archive.namelist() == ["A.csv"]
    assert archive.read("A.csv") == b"Day,column B,Share\n2030-02-01,,0.125\n"
