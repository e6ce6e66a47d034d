import csv
import io
from datetime import date

import pytest

from stepwell import spreadsheets


def cell(value):
    text = spreadsheets.table(["a"], [{"a": value}]).encode().decode("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(text, newline=""))
    return row["a"]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "-A1", "-1\n=1", "@a", " =1", "\t1", "\n=1", "\uff1d1", "'a"]
)
def test_what_could_be_a_formula_gets_an_apostrophe(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-3", "-12.50", "-1.234,50", "-.5", "-1e-05", "-4.5%", "-$3"])
def test_a_negative_number_is_no_formula(text):
    assert cell(text) == text


def test_anything_else_is_as_it_was():
    values = ['a,"b";=1\r\né', -1.5, None, True, {"a": ["é"]}, date(2030, 1, 31)]
    shown = ['a,"b";=1\r\né', "-1.5", "", "true", '{"a": ["é"]}', "2030-01-31"]
    assert list(map(cell, values)) == shown
    assert spreadsheets.lines([["a;=1", -2]]) == '"a;=1",-2\r\n'
