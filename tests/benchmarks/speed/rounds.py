"""Tool rounds: their time, and what they store. The sides take turns, so noise hits all alike."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from statistics import median

import httpx

from tests.benchmarks.speed.rig import AGENTS, query
from tests.benchmarks.speed.table import AtMost, Ratio, Row, Under

_PEERS = {"theirs": "langgraph", "strands": "strands", "bare": "bare"}
_SIZE = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables"


@dataclass
class Series:
    """One side's runs of one length."""

    runs: list = field(default_factory=list)
    arrivals: list = field(default_factory=list)  # For each run, when the model was called.
    kb: float = 0  # Stored by each.

    def first_ms(self):
        return 1e3 * median(run.first - run.start for run in self.runs)

    def ms(self):
        return 1e3 * median(run.end - run.start for run in self.runs)

    def slowing(self):
        return median((at[-1] - at[-11]) / (at[10] - at[0]) for at in self.arrivals)


def measure(rig):
    # Even a small run stores more than a page, since tables grow by whole pages.
    long, longest = (40, 120) if rig.small else (100, 1000)
    with ExitStack() as stack:
        sides = _sides(rig, stack)
        for run, _ in sides.values():
            run(long // 4)  # Warms it up.
        repeats = {0: 2, 10: 1, long: 1} if rig.small else {0: 60, 10: 20, long: 7}
        none, ten, many = (series(rig, sides, *pair) for pair in repeats.items())
        most = series(rig, {name: sides[name] for name in ("ours", "bare")}, longest, 1)
    growth = {name: it.kb / longest / (many[name].kb / long) for name, it in most.items()}
    on_disk = {name: it for name, it in many.items() if name != "strands"}
    return [
        row("First token, ms", none, Series.first_ms, Ratio(1)),
        row("10 rounds, ms", ten, Series.ms, Ratio(0.5)),
        row(f"{long} rounds, ms", many, Series.ms, Ratio(0.3)),
        row("Its last ten rounds over its first ten", many, Series.slowing, AtMost(2)),
        row(f"Stored for {long} rounds, kB", on_disk, lambda it: it.kb, Under(200, "kB")),
        row(f"Stored for {longest:,} rounds, kB", most, lambda it: it.kb, None),
        Row(f"Stored a round, at {longest:,} over at {long}", **growth, target=AtMost(1.1)),
    ]


def _sides(rig, stack):
    """For each column, a function that times a run, and the database that it writes to."""
    sides = {}
    for column, agent in AGENTS.items():
        served = stack.enter_context(rig.stepwell())
        sides[column] = partial(served.run, agent=agent), served.database
    for column, name in _PEERS.items():
        sides[column] = stack.enter_context(rig.peer(name)), rig.peer_database(name)
    return sides


def series(rig, sides, rounds, repeats):
    found = defaultdict(Series)
    before = {name: query(database, _SIZE) for name, (_, database) in sides.items()}
    with httpx.Client(trust_env=False) as model:
        for name, (run, _) in [*sides.items()] * repeats:
            found[name].runs.append(run(rounds))
            found[name].arrivals.append(model.get(rig.model_url).json())
    for name, (_, database) in sides.items():
        found[name].kb = (query(database, _SIZE) - before[name]) / repeats / 1e3
    return found


def row(name, sides, figure, target):
    return Row(name, **{side: figure(it) for side, it in sides.items()}, target=target)
