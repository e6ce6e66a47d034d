from collections import Counter
from types import SimpleNamespace

import pytest

from stepwell.engine.effects import Entry
from stepwell.runs.events import Event
from stepwell_infra.crashtest.final_state import FinalState
from stepwell_infra.crashtest.recording import Recording
from stepwell_infra.crashtest.verdicts import Verdict

TWO_VOTES = [Entry("0.0.0", "model", "a", {}), Entry("0.1.0", "model", "a", {})]
THIRD_VOTE = Entry("0.2.0", "model", "a", {})
ABANDON = Entry("1", "abandon", "b", {}, {"name": "0."})


def final_state(*journal):
    run = SimpleNamespace(
        strategy="vote", status="succeeded", finished_at=1, error=None, partial=False, output="42"
    )
    events = [Event(id=1, type="run.finished", data={})]
    return FinalState(run, [*TWO_VOTES, *journal], events, [], session_is_free=True)


def divergences(first, again):
    verdict = Verdict(Recording(), first, again, None, None, Counter(), cancelled=False)
    return [finding.effect for finding in verdict.findings()]


@pytest.mark.parametrize(("ending", "parted_at"), [([ABANDON], []), ([], ["0.2.0"])])
def test_only_an_abandoned_branch_may_get_further_in_one_run(ending, parted_at):
    further, less_far = final_state(THIRD_VOTE, *ending), final_state(*ending)
    assert divergences(further, less_far) == divergences(less_far, further) == parted_at


def test_an_abandoned_branch_may_not_do_something_else():
    other = THIRD_VOTE._replace(fingerprint="c")
    assert divergences(final_state(THIRD_VOTE, ABANDON), final_state(other, ABANDON)) == ["0.2.0"]
