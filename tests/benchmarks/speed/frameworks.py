"""One Pydantic AI agent on Stepwell, on DBOS, and by itself. The sides take turns."""

from contextlib import ExitStack

from tests.benchmarks.speed.rounds import Series, row, series
from tests.benchmarks.speed.table import Ratio, Row


def measure(rig):
    long = 20 if rig.small else 100
    with ExitStack() as stack:
        served = stack.enter_context(rig.stepwell("framework_project"))
        sides = {"ours": (served.run, served.database)}
        for name in ("dbos", "pydantic"):
            sides[name] = stack.enter_context(rig.peer(name)), rig.peer_database(name)
        for run, _ in sides.values():
            run(10)  # Warms it up.
        ten = series(rig, sides, rounds=10, repeats=1 if rig.small else 7)
        many = series(rig, sides, rounds=long, repeats=1 if rig.small else 3)
    durable = {name: many[name] for name in ("ours", "dbos")}
    added = {name: (it.ms() - many["pydantic"].ms()) / long for name, it in durable.items()}
    return [
        row("10 rounds, ms", ten, Series.ms, Ratio(1)),
        row(f"{long} rounds, ms", many, Series.ms, Ratio(1)),
        Row("Added to each of those rounds, ms", **added),
        row("The last ten rounds over the first ten", many, Series.slowing, None),
        row(f"Stored for {long} rounds, kB", durable, lambda it: it.kb, None),
    ]
