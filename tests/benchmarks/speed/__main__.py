"""Stepwell beside other agent runtimes and a bare loop. Prints a Markdown table for each part."""

import argparse
from importlib import import_module

from tests.benchmarks.speed.rig import rigged
from tests.benchmarks.speed.table import table

PARTS = {
    "rounds": ("Rounds", "speed.rounds"),
    "frameworks": ("A Pydantic AI agent", "speed.frameworks"),
    "cold": ("Cold starts", "cold_starts"),
    "streams": ("Streams", "speed.streams"),
    "stored": ("A full database, over an empty one", "speed.stored"),
    "database": ("What one database carries", "speed.database"),
    "counts": ("What a run uses", "speed.counts"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="a Python that has peer-requirements.txt installed")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="these parts")
    parser.add_argument("--small", action="store_true", help="sizes that only show that it works")
    options = parser.parse_args()
    with rigged(options.peer_python, small=options.small) as rig:
        for title, module in map(PARTS.get, options.only):
            rows = import_module(f"tests.benchmarks.{module}").measure(rig)
            print(f"## {title}\n\n{table(rows)}\n", flush=True)


main()
