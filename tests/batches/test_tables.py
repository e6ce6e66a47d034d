import pytest

from stepwell.errors import RequestError
from stepwell.service.batches.items import listed
from stepwell.service.batches.tables import table_items

TEMPLATE = "{{ order_id }}: {{ Note }}"
CLEAN = 'Order ID,Note\n007,"Café, {{ 1 + 1 }}"\n8,late\n'


def read(data, template=TEMPLATE, name="t.csv"):
    items = table_items(name, data, template)
    return [it.request["input"] if it.request else it.error["message"] for it in items]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        "Order ID\tNote\n007\tCafé, {{ 1 + 1 }}\n8\tlate".encode("utf-16"),
        "sep=;\nReport;\n;\n ORDER-ID ;note;\n007;Café, {{ 1 + 1 }};\n;;\n8;late;\n".encode(),
        CLEAN.replace("8,", "Order ID,Note\n8,").encode(),
    ],
)
def test_a_csv_as_spreadsheets_save_it(data):
    assert read(data) == ["007: Café, {{ 1 + 1 }}", "8: late"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "is empty"),
        (b"Order ID,Notes\n1,a", "no column named note. Did you mean 'notes'"),
        (b"Order ID,Note,note\n1,a,b", "two columns named note"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (b'Order ID,Note\n1,"a\n2,b', "quotation mark"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(data, problem):
    with pytest.raises(RequestError, match=problem):
        read(data)


def test_a_bad_row_fails_alone():
    good, ragged = read(b"input,context\nhi,x\na,b,c\n", None)
    assert good == "hi" and "more cells than the header" in ragged
    assert read(b"Order ID,Note,Sum\n,,EUR") == ["It has nothing under note, order_id."]
    first, broken, lacking, last = read(b'{"input": "a"}\n\n{oops\n{}\n"b"', None, "t.jsonl")
    assert (first, lacking, last) == ("a", "It has no input.", "b")
    assert broken.startswith("Line 3 is not valid JSON")


def test_no_two_results_share_a_name_and_none_leaves_its_folder():
    names = ["a/b.pdf", "a/b.pdf", "../c", "/etc/c", "a//b.pdf", "..\\c", "a/b.txt"]
    items = listed("bat", [{"name": name, "input": "x"} for name in names], None)
    assert [it.name for it in items if it.request] == ["a/b.pdf", "a/b.txt"]


def test_a_templates_fields_may_have_any_name():
    rows = b'{"context": "A", "attachments": ["a.pdf"]}\n{"context": {"k": 1}, "attachments": 2}'
    text, keys = table_items("t.jsonl", rows, "On {{ context }}")
    assert text.request == {"input": "On A"}
    assert keys.request == {"input": 'On {"k": 1}', "context": {"k": 1}}
    [sum_] = listed("bat", [{"problem": "2+2"}], "Solve {{ problem }}")
    assert sum_.request == {"input": "Solve 2+2"}


def test_a_short_row_is_not_filled_out_to_a_wide_header():
    header = ",".join(["input", *(f"c{n}" for n in range(5000))])
    [item] = table_items("t.csv", f"{header}\nx\n".encode(), "{{ input }}{{ c4999 }}")
    assert item.request == {"input": "x"} and len(item.fields) == 201


def test_a_header_that_would_fill_the_database_is_refused():
    with pytest.raises(RequestError, match="header too long"):
        read(f"input,{'t' * 100_000}\n".encode() + b"x\n" * 1000, None)
