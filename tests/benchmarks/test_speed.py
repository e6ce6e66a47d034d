"""The benchmark measures, and judges what it measures. No test here asserts a speed."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.benchmarks import capacity
from tests.benchmarks.speed.table import AtLeast, AtMost, Ratio, Row, Under, table

PEER = Path(sys.prefix, "peer/bin/python")


def test_a_verdict_follows_from_the_figures():
    rows = [
        Row("Fast, ms", 60.0, 100.0, target=Ratio(0.6)),
        Row("Slow, ms", 1234.5, 2000.0, target=Ratio(0.6)),
        Row("Large, kB", 200.0, target=Under(200, "kB")),
        Row("Lost", 0, target=AtMost(0)),
    ]
    assert table(rows).splitlines() == [
        "|  | Stepwell | LangGraph | Ratio | Target |  |",
        "|---|---|---|---|---|---|",
        "| Fast, ms | 60.0 | 100 | 0.60 | ratio at most 0.6 | met |",
        "| Slow, ms | 1,234 | 2,000 | 0.62 | ratio at most 0.6 | **missed** |",
        "| Large, kB | 200 |  |  | under 200 kB | **missed** |",
        "| Lost | 0 |  |  | none | met |",
    ]


def test_a_framework_is_judged_against_dbos():
    rows = [Row("Run, ms", 90.0, dbos=100.0, pydantic=50.0, target=Ratio(1))]
    assert table(rows).splitlines()[::2] == [
        "|  | Stepwell | On DBOS | Pydantic AI alone | Ratio | Target |  |",
        "| Run, ms | 90.0 | 100 | 50.0 | 0.90 | ratio at most 1 | met |",
    ]


@pytest.mark.parametrize(
    ("target", "good", "bad"),
    [(Ratio(0.5), 50, 51), (Under(150, "ms"), 149, 150), (AtMost(0), 0, 1), (AtLeast(50), 50, 49)],
)
def test_a_target_must_be_met_on_both_wires(target, good, bad):
    def verdict(ours, bedrock):
        return Row("", ours, 100, bedrock=bedrock, litellm=bad, target=target).cells()[-1]

    assert verdict(good, good) == "met"
    assert verdict(good, bad) == verdict(bad, good) == "**missed**"


def test_a_stream_that_lost_repeated_or_swapped_a_token_is_noticed():
    from tests.benchmarks.speed.streams import figures

    orders = [[0, 1, 2], [0, 2], [0, 1, 1, 2], [0, 2, 1], []]
    streams = [[(number, number, number + 0.25) for number in order] for order in orders]
    assert figures(streams, 3) == (4, 4, 250, 250, 250)


@pytest.mark.interop
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "part", ["rounds", "frameworks", "streams", "stored", "database", "counts"]
)
def test_a_small_run_measures(part):
    from tests.benchmarks.speed.rig import rigged

    if part in ("rounds", "frameworks") and not PEER.exists():
        pytest.skip("`make bench` installs the peers")
    with rigged(PEER, small=True) as rig:
        rows = import_module(f"tests.benchmarks.speed.{part}").measure(rig)
    print(table(rows))
    found = {row.name: row.ours for row in rows}
    assert not any(found[name] for name in found if "lost" in name)
    assert found.keys() == capacity.measured().keys() if part == "counts" else any(found.values())
