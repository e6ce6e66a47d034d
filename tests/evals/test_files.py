import pytest

from stepwell.errors import ProjectError
from stepwell.evals.files import read_cases
from tests.memory.tables.samples import workbook

YAML = """
agent: support
cases:
  - {name: tea, input: "Thé, please?", contains: [thé, "2,50"], tools: [menu, time/*]}
  - {name: sum, input: 6 * 7, exact: "42", approve: false}
"""
JSONL = (
    '{"name": "tea", "agent": "support", "input": "Thé, please?", "contains": ["thé", "2,50"], '
    '"tools": ["menu", "time/*"]}\r\n\r\n'
    '{"name": "sum", "agent": "support", "input": "6 * 7", "exact": "42", "approve": false}'
)
CSV = (
    "Our cases;;\r\n\r\n Name ;Agent;Input;Exact;Contains;Tools;Not tools;Approve;;\r\n"
    'tea;support;Thé, please?;;"thé\r\n2,50";menu, time/*;;;;\r\n;;;;\r\n'
    "sum;support;6 * 7; 42 ;;;;FALSE;;\r\n"
)


def read(root, name, text, encoding="utf-8"):
    (root / "evals").mkdir(exist_ok=True)
    (root / "evals" / name).write_bytes(text.encode(encoding))
    return read_cases(root)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("a.yml", YAML), ("a.jsonl", JSONL), ("A.CSV", CSV)])
def test_every_form_gives_the_same_cases(tmp_path, name, text, encoding):
    tea, total = read(tmp_path, name, text, encoding)
    assert (tea.name, tea.agent, tea.input) == ("tea", "support", "Thé, please?")
    assert (tea.contains, tea.tools, tea.exact) == (["thé", "2,50"], ["menu", "time/*"], None)
    assert (total.input, total.exact, total.approve) == ("6 * 7", "42", False)


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("a.yaml", "- {input: a, contain: b}", ", case 1: contain: unknown key. Did you mean 'con"),
        ("a.yaml", "- {name: tea, input: a}", ", tea: has no check."),
        ("a.yaml", "- {input: a, contains: ' '}", ", case 1: contains[0]: must not be blank"),
        ("a.yaml", "- {input: a, contains: 2.50}", ", case 1: contains[0]: should be text"),
        ("a.yaml", "- {input: a, schema: {type: text}}", ", case 1: schema: not a valid JSON Sc"),
        ("a.yaml", "- {name: x, input: a, exact: b}\n" * 2, ", x: two cases have this name"),
        ("a.yaml", "input: a", ": should be a list of cases"),
        ("a.yaml", "- hello", ", case 1: should have keys"),
        ("a.jsonl", '{"input": "a", "exact": 1}\n\n{"input": }', ", line 3: is not valid JSON"),
        ("a.csv", "question,answer\na,b", ": has no column named input"),
        ("a.csv", "input,exact\na,b\na, then b,c", ", row 3: column 3 has no name"),
        ("a.csv", 'input,exact\na,"b\nc,d', ": is not valid CSV"),
        ("a.csv", "input,exact\n,b", ", row 2: input: is required"),
        ("a.ods", "PK", ": is not a file of cases. Save it as .yaml, .jsonl, .csv or .xlsx"),
    ],
)
def test_a_mistake_is_told_with_its_file_and_case(tmp_path, name, text, told):
    with pytest.raises(ProjectError) as raised:
        read(tmp_path, name, text)
    assert f"evals/{name}{told}" in raised.value.message


def test_no_cases_is_no_success(tmp_path):
    with pytest.raises(ProjectError, match="There are no cases"):
        read(tmp_path, "README.md", "Our cases.")


def read_workbook(root, **sheets):
    (root / "a.xlsx").write_bytes(workbook(**sheets))
    return read_cases(root, [root / "a.xlsx"])


def test_every_sheet_of_cases_is_read(tmp_path):
    cases = read_workbook(
        tmp_path,
        About=[["Our cases"]],
        Sums=[["Sums"], ["Input", "Exact", "Approve"], ["6 * 7", 42, False]],
        Codes=[["input", "contains"], ["Which agent?", (7, "000")]],
    )
    assert [it.name for it in cases] == ["Sums row 3", "Codes row 2"]
    assert (cases[0].exact, cases[0].approve, cases[1].contains) == ("42", False, ["007"])


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        ([["input", "exact"], ["a", "=6*7"]], "B row 2: column 2 is a formula with no saved value"),
        ([["question", "exact"], ["a", "b"]], "its sheet B has no column named input"),
    ],
)
def test_no_case_of_a_workbook_is_dropped_in_silence(tmp_path, rows, told):
    with pytest.raises(ProjectError, match=told):
        read_workbook(tmp_path, A=[["input", "exact"], ["a", "b"]], B=rows)
