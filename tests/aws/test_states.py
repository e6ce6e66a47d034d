"""The definition's shape. The rehearsal is what runs it."""

from stepwell.settings import Settings
from stepwell_functions import step
from stepwell_infra.aws.states import definition

STATES = definition(3)["States"]
CALL = STATES["Calls"]["ItemProcessor"]["States"]
# Events in the history: entering and leaving, and what happens in between.
EVENTS = {"Task": 5, "Choice": 2, "Map": 4, "Pass": 2}
RETRY, ITERATION = 3, 2


def a_round():
    names = ["Step"]
    while True:
        state = STATES[names[-1]]
        if (name := state.get("Next") or state["Choices"][0]["Next"]) == "Step":
            return [STATES[it] for it in names]
        names.append(name)


def test_a_round_is_four_transitions():
    assert CALL[STATES["Calls"]["ItemProcessor"]["StartAt"]]["End"]
    assert len(a_round()) + 1 == 4


def test_steps_estimates_cover_a_retry_and_a_failed_call():
    assert sum(EVENTS[it["Type"]] for it in a_round()) + RETRY <= step.EVENTS_PER_STEP
    assert (
        sum(EVENTS[it["Type"]] for it in CALL.values()) + ITERATION + RETRY <= step.EVENTS_PER_CALL
    )
    wave = step.EVENTS_PER_STEP + step.MAX_CALLS_PER_STEP * step.EVENTS_PER_CALL
    assert Settings().max_history + wave < 25_000


def test_every_function_is_retried_with_jitter_when_throttled():
    for task in (STATES["Route"], STATES["Step"], CALL["Tool"]):
        assert "Lambda.TooManyRequestsException" in task["Retry"][0]["ErrorEquals"]
        assert {retry["JitterStrategy"] for retry in task["Retry"]} == {"FULL"}
        assert task["TimeoutSeconds"] > 900


def test_a_failed_tool_spares_its_siblings():
    [catch] = CALL["Tool"]["Catch"]
    assert catch["ErrorEquals"] == ["States.ALL"]
    assert CALL[catch["Next"]] == {"Type": "Pass", "End": True}


def test_any_other_failure_is_told_to_upkeep():
    for name in ("Route", "Step", "Calls"):
        [catch] = STATES[name]["Catch"]
        assert set(catch["Output"]) == {"job", "tenant", "run", "epoch", "trouble"}
        assert STATES[catch["Next"]]["Resource"].endswith("sqs:sendMessage")
