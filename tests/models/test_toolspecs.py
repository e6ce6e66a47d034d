import json

import pytest

from stepwell.models.prompt.toolspecs import alias, offer
from tests.models.fixtures import Tool


def offered(schema):
    return offer(Tool("t", parameters=schema))["function"]["parameters"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("add", "add"), ("time/get_current_time", "time__get_current_time"), ("a.b", "t2e7336dc_a_b")],
)
def test_aliases_are_stable(name, expected):
    assert alias(name) == expected


def test_a_long_name_keeps_its_end():
    assert alias("x" * 100 + "/search").endswith("__search")


def test_references_are_resolved_and_recursion_ends():
    children = {"type": "array", "items": {"$ref": "#/$defs/a~1b"}}
    node = {"type": "object", "properties": {"children": children}}
    tree = {"$ref": "#/$defs/a~1b", "description": "A tree."}
    schema = {"properties": {"tree": tree}, "$defs": {"a/b": node}}
    before = json.dumps(schema)
    cut = {"children": {"type": "array", "items": {"type": "object"}}}
    assert offered(schema) == {
        "type": "object",
        "properties": {"tree": {"type": "object", "properties": cut, "description": "A tree."}},
    }
    assert json.dumps(schema) == before


@pytest.mark.parametrize("reference", ["#/$defs/absent", "other.json#/a", "#anchor"])
def test_a_reference_that_leads_nowhere_allows_anything(reference):
    assert offered({"properties": {"a": {"$ref": reference}}})["properties"] == {"a": {}}


def test_references_that_multiply_stay_small():
    levels = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    text = json.dumps(offered({"properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": levels}))
    assert "$ref" not in text
    assert len(text) < 20_000


def test_a_long_chain_of_references_ends():
    chain = {str(n): {"items": {"$ref": f"#/$defs/{n + 1}"}} for n in range(400)}
    assert "$ref" not in str(offered({"properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": chain}))


def test_the_root_is_a_plain_object():
    either = [{"properties": {"a": {"type": "array"}}}, {"properties": {"$ref": {}}}]
    properties = {"a": {"type": "array", "items": {}}, "$ref": {}}
    assert offered({"oneOf": either}) == {"type": "object", "properties": properties}
    assert offered({}) == {"type": "object", "properties": {}}
