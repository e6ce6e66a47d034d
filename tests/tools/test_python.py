from dataclasses import asdict
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from stepwell import ToolContext, ToolError, tool
from stepwell.errors import ProjectError
from stepwell.tools.python import PythonTool, load_tools
from stepwell.tools.values import as_text
from tests.project.folders import write

CALLER = ToolContext(user="ann")


class Item(BaseModel):
    sku: str


@tool(idempotent=True, timeout=5, approve=lambda amount, caller: amount > 100 or not caller.user)
def refund(
    order: str,
    caller: ToolContext,
    amount: Annotated[float, Field(gt=0)] = 500,
    kind: Literal["cash", "credit"] = "cash",
):
    """Pay an order back.

    Args:
        order: The order's id.
        caller: Who asks.
    """
    return f"{caller.user} {order} {amount} {kind}"


def test_it_is_still_a_plain_function():
    assert refund("A1", CALLER) == "ann A1 500 cash"


def test_the_spec_comes_from_signature_and_docstring():
    assert asdict(PythonTool(refund).spec) == {
        "name": "refund",
        "description": "Pay an order back.",
        "idempotent": True,
        "timeout": 5,
        "approval": "depends",
        "adapter": "python",
        "settings": {"takes_caller": True},
        "cache": None,
        "cache_shared": False,
        "parameters": {
            "type": "object",
            "additionalProperties": False,
            "required": ["order"],
            "properties": {
                "order": {"type": "string", "description": "The order's id."},
                "amount": {"type": "number", "exclusiveMinimum": 0, "default": 500},
                "kind": {"type": "string", "enum": ["cash", "credit"], "default": "cash"},
            },
        },
    }


def test_the_predicate_sees_typed_values_and_defaults():
    needs = PythonTool(refund).needs_approval
    assert needs({"order": "A1"}, CALLER)
    assert not needs({"order": "A1", "amount": "5"}, CALLER)
    assert needs({"order": "A1", "amount": 5}, ToolContext())


def test_arguments_arrive_as_their_types_under_any_name():
    @tool
    def f(schema: "list[Item]", _day: date, caller: ToolContext | None = None, n=Field(3, gt=0)):  # noqa: B008
        return schema, _day, caller, n

    result = PythonTool(f).call({"schema": [{"sku": "a"}], "_day": "2026-01-02"}, CALLER)
    assert result == ([Item(sku="a")], date(2026, 1, 2), CALLER, 3)


def test_the_model_cannot_supply_the_caller():
    with pytest.raises(ToolError, match="caller: Extra inputs"):
        PythonTool(refund).call({"order": "A1", "caller": {"user": "bob"}}, CALLER)


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ("a\x00😀", "a😀"),
        (None, "null"),
        ({"é": [float("nan"), "\ud800"]}, '{"é": [null, "\ufffd"]}'),
        (
            [Item(sku="a"), date(2026, 1, 2), Decimal("1.10")],
            '[{"sku": "a"}, "2026-01-02", "1.10"]',
        ),
        (b"\xff", '{"hex": "ff"}'),
    ],
)
def test_results_become_text(result, text):
    assert as_text(result) == text


def test_secrets_are_read_only_and_never_shown(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    caller = ToolContext()
    assert caller.secrets["SHOP_KEY"] == "hunter2"
    assert "hunter2" not in f"{caller} {caller.secrets} {caller.payload()} {as_text(caller)}"
    assert dict(ToolContext(secrets={"A": "b"}).secrets) == {"A": "b"}
    with pytest.raises(TypeError):
        caller.secrets["SHOP_KEY"] = "x"


def load(root, **files):
    header = "from stepwell import tool\n"
    return load_tools(write(root, {f"tools/{n}.py": header + code for n, code in files.items()}))


def test_an_imported_tool_is_not_a_duplicate(tmp_path):
    assert list(load(tmp_path, a="from b import f", b="@tool(name='g')\ndef f(): ...")) == ["g"]


def test_duplicate_names(tmp_path):
    with pytest.raises(ProjectError, match=r"tools/b\.py, line 2: .*'f' .* tools/a\.py, line 2"):
        load(tmp_path, a="@tool\ndef f(): ...", b="@tool\ndef f(): ...")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("@tool(approve=lambda amont: 1)\ndef f(amount): ...", "Did you mean 'amount'?"),
        ("@tool(approve='yes')\ndef f(): ...", "approve: should be"),
        ("@tool(timeout=9000)\ndef f(): ...", "at most 840"),
        ("@tool(name='a/b')\ndef f(): ...", "name: 'a/b'"),
        ("@tool('g')\ndef f(): ...", "@tool(name="),
        ("@tool\ndef f(*rest): ...", "'rest' is variadic"),
        ("@tool\ndef f(a: 'Absent'): ...", "'Absent' is not defined"),
        ("@tool\ndef f(a: memoryview): ...", "no JSON form"),
    ],
)
def test_a_mistake_is_placed(tmp_path, code, said):
    with pytest.raises(ProjectError) as mistake:
        load(tmp_path, a=code)
    assert mistake.value.message.startswith("tools/a.py, line 2: ")
    assert said in mistake.value.message
