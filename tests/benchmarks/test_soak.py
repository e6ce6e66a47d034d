import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from stepwell.testing import Call
from tests.benchmarks.soak import Faults, soak
from tests.benchmarks.soak_audit import audit_ledger, audit_stream
from tests.benchmarks.soak_callers import Job

# Every step and every call meets a second worker at the worst moment, and nothing is left to luck.
RACES = Faults(cut_off=0, repeated=0, overtaken=1, tool_deaths=0, model_failures=0, crashes=False)


@pytest.fixture
def folder():
    """Under root, Postgres runs as another user, whom each new pytest locks out of `tmp_path`."""
    with tempfile.TemporaryDirectory(prefix="stepwell-soak-") as name:
        yield Path(name)


@pytest.mark.interop
@pytest.mark.timeout(600)
async def test_a_short_soak_finds_nothing_wrong(folder):
    figures, wrong = await soak(runs=60, seed=1, folder=folder)
    print(figures)
    assert wrong == []
    faults = ["host kills", "Postgres restarts", "duplicate deliveries", "steps overtaken"]
    work = ["side effects", "batch items retried", "sessions deleted", "users erased"]
    assert all(figures[name] for name in faults + work)
    assert any(name.startswith("model calls that met") for name in figures)


@pytest.mark.interop
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("without", "kind"),
    [(None, None), ("claim", "repeated"), ("fence", "garbled"), ("tenant-filter", "leaked")],
)
async def test_the_soak_fails_when_a_safeguard_is_taken_out(folder, without, kind):
    _, wrong = await soak(runs=20, seed=1, folder=folder, faults=RACES, without=without)
    kinds = Counter(kind for kind, _ in wrong)
    print(kinds)
    assert kinds[kind] if without else wrong == []


@pytest.mark.parametrize(
    ("fate", "status", "results", "effects", "kinds"),
    [
        ("", "succeeded", ["did a", "denied"], "a", []),
        ("", "succeeded", ["The outcome of this call is unknown", "denied"], "", []),
        ("", "succeeded", ["did a", "denied"], "aa", ["repeated"]),
        ("", "succeeded", ["did a", "denied"], "", ["lost"]),
        ("", "succeeded", ["did z", "denied"], "a", ["lost"]),
        ("", "succeeded", ["did a", "denied"], "ab", ["unapproved"]),
        ("", "failed", [], "", ["lost"]),
        ("", "cancelled", [], "", ["lost"]),
        ("", "running", [], "", ["stuck"]),
        ("cancel", "cancelled", [], "a", []),
        ("cancel", "cancelled", [], "ab", ["unapproved"]),
        ("cancel and retry", "cancelled", [], "a", ["lost"]),
    ],
)
def test_the_audit_notices(fate, status, results, effects, kinds):
    calls = [Call("act", {"name": "a"}), Call("act_if_approved", {"name": "b"})]
    run = {"status": status, "output": json.dumps(results)}
    job = Job(0, [calls], approve=False, fate=fate, run=run)
    assert [kind for kind, _ in audit_ledger([job], Counter(effects))] == kinds


@pytest.mark.parametrize(("texts", "kinds"), [(["[]"], []), (["[", "[]"], ["garbled"])])
def test_the_audit_notices_text_that_is_shown_twice(texts, kinds):
    events = [{"type": "text.delta", "data": {"text": text}} for text in texts]
    assert [kind for kind, _ in audit_stream(Job(0, [], run={"output": "[]"}), events)] == kinds
