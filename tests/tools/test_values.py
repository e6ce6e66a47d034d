import io
import itertools
import json
import sqlite3
import subprocess
import sys
from collections import deque, namedtuple
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID
from xml.etree.ElementTree import fromstring

import attrs
import httpx
import numpy as np
import pytest
from PIL import Image
from pydantic import AnyUrl, Base64Bytes, BaseModel, Field, RootModel, SecretStr, field_serializer

from stepwell import ToolContext, ToolError
from stepwell.models.prompt.images import read_image
from stepwell.tools import values
from stepwell.tools.values import File, to_result

PNG = b"\x89PNG\r\n\x1a\n\x00"
Point = namedtuple("Point", "x y")
Size = Enum("Size", {"LARGE": "L"})


@dataclass
class Box:
    content: Any


@attrs.define
class Crate:
    content: Any


class Invoice(BaseModel):
    due: date = Field(date(2027, 3, 1), serialization_alias="dueOn")
    total: float = 2.5
    token: SecretStr = SecretStr("hunter2")
    private: bytes = Field(PNG, exclude=True)
    stamp: Base64Bytes = b"/w=="
    attached: Any = None

    @field_serializer("total", when_used="json")
    def in_dollars(self, total):
        return f"${total:.2f}"


def shown(value):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(to_result(value)[0], parse_constant=refuse)


def rows(query):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute(query)


CASES = {
    "not finite": ([float("nan"), float("inf"), -np.inf], [None, "Infinity", "-Infinity"]),
    "big ints": ([2**80 + 1, 10**5000], [2**80 + 1, "1" + "0" * 5000]),
    "keys": ({2: 0, None: 1, date(2027, 1, 2): 2}, {"2": 0, "null": 1, "2027-01-02": 2}),
    "tuple key": ({("a,b", 1): 0}, {'["a,b", 1]': 0}),
    "keys that clash": ({1: "int", "1": "text"}, [[1, "int"], ["1", "text"]]),
    "sets": ([{10, 9}, frozenset({"b", 1})], [[9, 10], ["b", 1]]),
    "records": (Box(Crate(Point(1, Size.LARGE))), {"content": {"content": {"x": 1, "y": "L"}}}),
    "iterators": ([map(abs, [-1]), range(2), deque("a"), {1: 2}.keys()], [[1], [0, 1], ["a"], [1]]),
    "texts": (
        [PurePosixPath("/a"), UUID(int=0), httpx.URL("http://a.test/"), timedelta(hours=1)],
        ["/a", "00000000-0000-0000-0000-000000000000", "http://a.test/", "PT1H"],
    ),
    "bytes": (["é\n".encode(), b"\xff\x00", io.StringIO("a\nb")], ["é\n", {"hex": "ff00"}, "a\nb"]),
    "response": (httpx.Response(404, text="Gone"), {"status": 404, "body": "Gone"}),
    "xml": (fromstring('<a b="c">d</a>'), '<a b="c">d</a>'),
    "pydantic types": (
        [AnyUrl("http://a.test/"), SecretStr("a")],
        ["http://a.test/", "**********"],
    ),
    "keys that clash in a model": (RootModel[Any]({1: "a", "1": "b"}), [[1, "a"], ["1", "b"]]),
    "process": (
        subprocess.CompletedProcess(["ls"], 0, b"a.txt"),
        {"returncode": 0, "stdout": "a.txt", "stderr": None},
    ),
    "shared": ([[0]] * 2, [[0], [0]]),
    "numpy": ([np.int64(3), np.float32(0.1), np.bool_(True), np.array(2)], [3, 0.1, True, 2]),
    "long array": (np.arange(5000).reshape(2, -1), [list(range(2500)), list(range(2500, 5000))]),
    "masked": (np.ma.array([1, 2], mask=[0, 1], dtype="f4"), [1, None]),
    "times": (np.array(["2027-01-02", "NaT"], "M8[ns]"), ["2027-01-02T00:00:00.000000000", None]),
    "structured": (np.array([(1, 0.1)], [("n", "i4"), ("x", "f4")]), [{"n": 1, "x": 0.1}]),
    "root model": (RootModel[Any]([np.int8(1)]), [1]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_value_becomes_json_that_says_the_same(name):
    value, expected = CASES[name]
    assert shown(value) == expected


def test_database_rows_keep_every_column():
    assert shown(rows("SELECT 1 AS id, 'a' AS name")) == [{"id": 1, "name": "a"}]
    assert shown(rows("SELECT 1 AS id, 2 AS id")) == [[["id", 1], ["id", 2]]]


def test_a_model_keeps_its_own_rules_and_gives_up_its_files():
    text, files = to_result(Invoice(stamp=b"/w==", attached=[Box(io.BytesIO(PNG))]))
    mention = {"file": "file.png", "media_type": "image/png", "bytes": 9}
    assert json.loads(text) == {
        "dueOn": "2027-03-01",
        "total": "$2.50",
        "token": "**********",
        "stamp": "/w==",
        "attached": [{"content": mention | {"image": read_image(PNG).mark}}],
    }
    assert files == [File("file.png", PNG, "image/png")]


def test_each_file_has_a_name_of_its_own():
    written = io.BytesIO()
    written.write(b"%PDF-1.7")
    first = File("a.csv", b"1")
    text, files = to_result([first, File("a.csv", b"2"), first, written, b"\xff" * 65])
    names = ["a.csv", "a-2.csv", "a.csv", "file.pdf", "file.bin"]
    assert [mention["file"] for mention in json.loads(text)] == names
    assert [file.data for file in files] == [b"1", b"2", b"%PDF-1.7", b"\xff" * 65]


@pytest.mark.parametrize("mode", ["RGB", "CMYK", "F"])
def test_an_image_becomes_a_file(mode):
    [file] = to_result(Image.new(mode, (3, 2)))[1]
    assert Image.open(io.BytesIO(file.data)).size == (3, 2)


def test_a_value_with_no_json_form_is_an_error_that_says_the_tool_ran(monkeypatch):
    monkeypatch.setattr(values, "MAX_ITEMS", 10)
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    for value, reason in [
        (object(), "type object has no JSON form"),
        (cycle, "contains itself"),
        (itertools.count(), "over 10 items"),
        (map(int, ["hunter2"]), "raised ValueError"),
        (ToolContext(secrets={"KEY": "hunter2"}).secrets, "never shown"),
    ]:
        with pytest.raises(ToolError, match=rf'The tool ran.*{reason}.*"order": 7') as error:
            to_result({"order": 7, "other": value})
        assert "hunter2" not in str(error.value)
    with pytest.raises(ToolError, match=r"The tool ran.*too deeply"):
        to_result(deep)


@pytest.mark.interop
def test_no_data_library_is_imported():
    code = (
        "import sys; from stepwell.tools.values import to_result; to_result([{1}, b'a']);"
        "print({'numpy', 'pandas', 'polars', 'PIL', 'matplotlib'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.interop
def test_pandas():
    import pandas as pd

    frame = pd.DataFrame(
        {
            "city": pd.Categorical(["Oslo", "Lima"]),
            "id": pd.array([2**60 + 1, None], dtype="Int64"),
            "at": pd.to_datetime(["2027-01-02T03:04Z", None]),
            "share": np.array([0.1, np.nan], "f4"),
        }
    )
    oslo = {"city": "Oslo", "id": 2**60 + 1, "at": "2027-01-02T03:04:00+00:00", "share": 0.1}
    lima = {"city": "Lima", "id": None, "at": None, "share": None}
    assert shown(frame) == shown(frame.set_index(["city", "id"])) == [oslo, lima]
    assert shown(frame[1:]) == [{"index": 1, **lima}]
    assert shown(frame.iloc[0]) == oslo
    assert shown(frame["city"].value_counts()) == {"Lima": 1, "Oslo": 1}
    assert shown(pd.Series(range(500))) == list(range(500))
    assert shown(frame.columns) == list(oslo)
    assert shown(frame[["id", "id"]][:1]) == [[["id", 2**60 + 1]] * 2]
    assert shown(frame.dtypes)["id"] == "Int64"
    others = [pd.Period("2027-01"), pd.Interval(0, 5), pd.Timedelta(hours=1), pd.NA]
    assert shown(others) == ["2027-01", "(0, 5]", "PT1H", None]
    assert shown(Invoice(stamp=b"", attached=frame))["attached"] == [oslo, lima]


@pytest.mark.interop
def test_polars():
    import polars as pl

    frame = pl.DataFrame({"day": [date(2027, 1, 2)] * 50, "price": [Decimal("1.10")] * 50})
    assert shown(frame) == shown(frame.lazy()) == [{"day": "2027-01-02", "price": "1.10"}] * 50
    assert shown(frame["price"]) == ["1.10"] * 50
    assert shown(frame.schema)["day"] == "Date"


@pytest.mark.interop
def test_arrow():
    pa = pytest.importorskip("pyarrow", reason="pyarrow is not a test dependency")
    table = pa.table({"n": [1, None]})
    assert shown([table, table["n"], table["n"][0]]) == [[{"n": 1}, {"n": None}], [1, None], 1]


@pytest.mark.interop
def test_a_chart_becomes_one_png_and_is_closed():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure, axes = pyplot.subplots()
    [file] = to_result([figure, axes, axes.plot([1, 2])])[1]
    assert Image.open(io.BytesIO(file.data)).format == "PNG"
    assert not pyplot.get_fignums()
