import json

import pytest
from jsonschema import Draft202012Validator

from stepwell.models.prompt.toolspecs import offer
from stepwell.project.schemas import check_schema, schema_problems, standard_schema
from stepwell.tools.registered.manifest import Manifest
from stepwell.tools.spec import ToolSpec

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
TEXT, NUMBER = {"type": "string"}, {"type": "number"}
PAIR = {"type": "array", "items": [TEXT, NUMBER]}


@pytest.mark.parametrize(
    ("field", "root", "right", "wrong"),
    [
        ({"minimum": 0, "exclusiveMinimum": True}, {}, [0.1], [0]),
        ({"maximum": 5, "exclusiveMaximum": False}, {"$schema": DRAFT_4}, [5], [6]),
        ({"exclusiveMaximum": 5}, {"$schema": DRAFT_4}, [4], [5]),
        ({**TEXT, "nullable": True}, {}, [None, "a"], [1]),
        ({**TEXT, "enum": ["a"], "x-nullable": True}, {}, [None, "a"], ["b"]),
        ({"properties": {"a": {"required": True}, "b": {"required": False}}}, {}, [{"a": 1}], [{}]),
        ({"required": ["a", "a"], "properties": []}, {}, [{"a": 1}], [{}]),
        (PAIR, {}, [["a", 1, None]], [[1, "a"]]),
        (PAIR | {"additionalItems": False}, {"$schema": DRAFT_7}, [["a", 1]], [["a", 1, 2]]),
        (PAIR | {"additionalItems": NUMBER}, {}, [["a", 1, 2]], [["a", 1, "b"]]),
        ({"items": [TEXT, {"$ref": "#/properties/v/items/0"}]}, {}, [["a", "b"]], [["a", 1]]),
        ({"dependencies": {"a": ["b"]}}, {}, [{"a": 1, "b": 1}], [{"a": 1}]),
        ({"dependencies": {"a": {"required": ["b"]}}}, {}, [{"b": 1}], [{"a": 1}]),
        ({"$ref": "#/definitions/T"}, {"definitions": {"T": PAIR}}, [["a"]], [[1]]),
        ({"$ref": "#/definitions/T"}, {"$defs": {"T": TEXT, "unused": 7}}, ["a"], [1]),
        ({"$ref": "#t"}, {"definitions": {"T": {"id": "#t", **TEXT}}}, ["a"], [1]),
        ({"$ref": "t.json"}, {"$defs": {"T": {"$id": "urn:x/t.json", **TEXT}}}, ["a"], [1]),
        ({"items": {"$ref": "#/$defs/T"}, "$defs": {"T": TEXT}}, {}, [["a"]], [[1]]),
        (
            {"$id": "inner", "items": {"$ref": "#/$defs/T"}, "$defs": {"T": TEXT}},
            {"$defs": {"T": NUMBER}},
            [["a"]],
            [[1]],
        ),
        ({"$ref": "#/T", "maxLength": 1}, {"$schema": DRAFT_7, "T": TEXT}, ["ab"], [1]),
        ({"$ref": "#/T", "maxLength": 1}, {"T": TEXT}, ["a"], ["ab"]),
        ({"$recursiveRef": "#"}, {"$recursiveAnchor": True, "type": "object"}, [{}], [{"v": 1}]),
        ({"type": "Int", "maximum": "9", "enum": None, "description": None}, {}, [9], [10, "1"]),
        ({"type": ["str", None], "examples": "a"}, {}, ["a", None], [1]),
        ({"type": "any", "minimum": 1, "maximum": float("inf")}, {}, ["a", 1e300], [0]),
        ({"const": None, "default": float("nan")}, {}, [None], [0]),
        ({"pattern": r"^\p{L}+$"}, {}, ["Zoë", "李"], ["R2", "p{L}"]),
        ({"pattern": r"^[\p{Lu}\_\-]+$"}, {}, ["É_-"], ["é"]),
        ({"pattern": r"^(?<y>\d{4})-\k<y>$"}, {}, ["2020-2020"], ["2020-2021"]),
        ({"pattern": r"^[\w-.]+$"}, {}, ["a-b.c"], ["a b"]),
        ({"pattern": r"^\u{1F600}[^]$"}, {}, ["😀\n"], ["u"]),
        ({**TEXT, "pattern": r"\Qa.b\E"}, {}, ["a.b"], [1]),
        ({"oneOf": [{**TEXT, "pattern": r"\Qa\E"}, {"const": "b"}]}, {}, ["a", "b"], [1]),
        ({**TEXT, "not": {"pattern": r"\Qa\E"}}, {}, ["b"], [1]),
        (
            {"type": "object", "patternProperties": {r"\p{L}": {}}, "additionalProperties": False},
            {},
            [{"é": 1}],
            [1],
        ),
    ],
)
def test_a_dialect_keeps_its_meaning_and_reaches_providers_as_2020_12(field, root, right, wrong):
    schema = standard_schema({**root, "properties": {"v": field}})
    assert [value for value in right if schema_problems(schema, {"v": value})] == []
    assert [value for value in wrong if not schema_problems(schema, {"v": value})] == []
    sent = offer(ToolSpec("tool", "", schema))["function"]["parameters"]
    Draft202012Validator.check_schema(sent)  # This compiles each pattern with Python's `re`.
    assert "$ref" not in json.dumps(sent, allow_nan=False)


def test_a_modern_schema_is_unchanged_even_if_its_properties_are_named_like_keywords():
    fields = dict.fromkeys(("id", "required", "nullable", "definitions", "$ref", "type"), TEXT)
    schema = {"properties": fields, "required": ["id"], "default": {"nullable": True}, "x-a": 1}
    assert json.dumps(standard_schema(schema)) == json.dumps(schema)


def test_the_model_is_told_of_a_pattern_that_its_provider_is_not_sent():
    fields = {"a": {"description": "A name.", "pattern": r"\p{L}"}, "b": {"pattern": r"\d-\d"}}
    sent = offer(ToolSpec("tool", "", {"allOf": [{"allOf": [{"properties": fields}]}]}))
    assert sent["function"]["parameters"]["properties"] == {
        "a": {"description": r"A name. Must match /\p{L}/u."},
        "b": {"pattern": r"\d-\d"},
    }


def test_a_projects_own_schema_may_have_an_ecmascript_pattern_but_not_for_names():
    assert schema_problems({"$schema": DRAFT_7, "pattern": r"^\p{L}$"}, "é") == []
    with pytest.raises(ValueError, match="patternProperties"):
        check_schema({"items": {"patternProperties": {r"\p{L}": {}}}})


@pytest.mark.interop
def test_an_ecmascript_pattern_that_would_take_years_is_stopped():
    [problem] = schema_problems({"pattern": r"^(\p{L}+)+$"}, "a" * 64 + "!")
    assert "takes too long" in problem


def test_a_registered_tool_in_an_older_draft_is_rewritten():
    parameters = {"$schema": DRAFT_7, "type": "object", "properties": {"v": PAIR}}
    manifest = Manifest(description="a", parameters=parameters, http={"url": "https://a.example"})
    [field] = manifest.spec("a").parameters["properties"].values()
    assert field == {"type": "array", "prefixItems": [TEXT, NUMBER]}
