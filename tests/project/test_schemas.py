import pytest

from stepwell.project import schemas
from stepwell.project.schemas import check_schema, schema_problems

TREE = {
    "$defs": {
        "node": {
            "properties": {
                "size": {"type": "integer"},
                "children": {"items": {"$ref": "#/$defs/node"}},
            }
        }
    },
    "$ref": "#/$defs/node",
}


def test_problems_name_the_field_through_refs():
    assert schema_problems(TREE, {"children": [{"size": 1}]}) == []
    assert schema_problems(TREE, {"children": [{"size": "big"}]}) == [
        "children[0].size: 'big' is not of type 'integer'"
    ]


def test_an_optional_field_is_explained():
    schema = {"properties": {"n": {"anyOf": [{"type": "number", "minimum": 1}, {"type": "null"}]}}}
    assert schema_problems(schema, {"n": 0}) == ["n: 0 is less than the minimum of 1"]


def test_a_huge_value_makes_a_short_message():
    [problem] = schema_problems(TREE, {"size": "x" * 100_000})
    assert len(problem) < 500
    assert problem.endswith("is not of type 'integer'")


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"properties": {"a": {"type": "text"}}}, "properties.a.type"),
        ({"properties": {"a": {"$ref": "http://127.0.0.1:1/a.json"}}}, "not in this schema"),
        ({"items": {"$ref": "#/$defs/gone"}}, "#/$defs/gone"),
        ({"parts": {"a": {"$ref": "#/gone"}}, "$ref": "#/parts/a"}, "#/gone"),
        ({"pattern": "("}, "pattern"),
        ({"$schema": 7}, "$schema"),
    ],
)
def test_refuses(schema, said):
    with pytest.raises(ValueError) as refusal:
        check_schema(schema)
    assert said in str(refusal.value)


def test_a_property_may_be_called_ref():
    schema = {"properties": {"$ref": {"type": "string"}}, "default": {"$ref": "elsewhere"}}
    assert schema_problems(schema, {"$ref": 1}) == ["$ref: 1 is not of type 'string'"]


def test_an_older_draft_is_honoured():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert schema_problems(schema, [1, 2]) == ["[0]: 1 is not of type 'string'"]


ALMOST = "a" * 64 + "!"
BACKTRACKING = {"^(a+)+$": True}
DOUBLING = {
    "$defs": {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(64)}
    | {"d64": {}},
    "$ref": "#/$defs/d0",
}


def nested_unevaluated(depth):
    inner = nested_unevaluated(depth - 1) if depth else {}
    return {"allOf": [inner], "unevaluatedProperties": True}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": "^(a+)+$"}, ALMOST),
        ({"patternProperties": BACKTRACKING}, {ALMOST: 1}),
        ({"additionalProperties": False, "patternProperties": BACKTRACKING}, {ALMOST: 1}),
        (DOUBLING, 1),
        (nested_unevaluated(40), {"a": 1}),
    ],
)
def test_a_check_that_would_take_years_is_stopped(schema, value, monkeypatch):
    check_schema(schema)
    monkeypatch.setattr(schemas, "CHECK_SECONDS", 0.1)
    [problem] = schema_problems(schema, value)
    assert "takes too long" in problem


def test_a_slow_pattern_still_passes_what_matches_it():
    schema = {"pattern": r"^(?=a)(a+)+\1?$"}
    assert "takes too long" in schema_problems(schema, ALMOST)[0]
    assert schema_problems(schema, "aaaa") == []
    assert "does not match" in schema_problems(schema, "b")[0]


def test_a_pattern_that_takes_minutes_to_compile_is_refused(monkeypatch):
    monkeypatch.setattr(schemas, "CHECK_SECONDS", 0.1)
    monkeypatch.setattr(schemas, "BYTES_PER_SECOND", 10**9)
    with pytest.raises(ValueError, match="too complex"):
        check_schema({"pattern": "(?i)" + "[\x01-\uffff]" * 50_000})
