import pytest
from mcp_types import ElicitationCapability, ElicitResult

from stepwell.runs.views import DecisionView
from stepwell_functions.api.protocols.mcp.elicitation import elicitation, message_of, read_answers

FORMS, LINKS = ElicitationCapability(), ElicitationCapability(url={})
FLAT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def pending(kind="question", **details):
    fields = {"id": "d", "kind": kind, "tool": "t", "arguments": {}, "details": details}
    return DecisionView.model_construct(**fields)


def test_a_flat_schema_is_the_form_and_its_answer_stays_an_object():
    question = pending(message="How many?", source="shop", schema=FLAT)
    params = elicitation(question, FORMS).params
    assert (params.message, params.requested_schema) == ("shop asks: How many?", FLAT)
    reply = ElicitResult(action="accept", content={"n": 2, "left_empty": None})
    assert read_answers([question], {"d": reply, "other": reply}).decisions[0].answer == {"n": 2}


def test_options_are_a_field_of_words():
    form = elicitation(pending(message="?", schema={"enum": ["S"]}), FORMS).params.requested_schema
    assert form["properties"] == {"answer": {"type": "string", "enum": ["S"]}}


@pytest.mark.parametrize(
    ("details", "modes"),
    [
        ({"schema": {"properties": {"inner": FLAT}}}, FORMS),
        ({"schema": {"type": "array", "items": FLAT}}, FORMS),
        ({"url": "https://shop.example"}, FORMS),
        ({"schema": FLAT}, LINKS),
    ],
)
def test_what_the_client_cannot_show_is_not_asked(details, modes):
    assert elicitation(pending(message="?", **details), modes) is None


def test_a_new_tool_is_shown_with_its_code():
    assert "return 7" in message_of(pending("new_tool", message="Create it?", code="return 7"))
