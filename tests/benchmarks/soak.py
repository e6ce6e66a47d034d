"""Runs under kills, outages, duplicates, cancels and deletions, and then an audit of what is left.

    python -m tests.benchmarks.soak --runs 5000 --seed 1

The seed fixes the runs, the tools that die, and the runs at which the host, Postgres and the
provider do. Which moment a fault meets is up to the machine. The last fifth of the runs sees no
restart, since a host's recovery would free what is stuck. It needs PgBouncer.
"""

import argparse
import asyncio
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import httpx
import psutil

from stepwell.testing import ScriptedModel
from stepwell_infra.local.postgres import embedded_postgres
from tests.benchmarks.soak_audit import KINDS, UNSURE, audit_ledger, audit_store
from tests.benchmarks.soak_callers import OUTAGES, Callers, Provider, plan
from tests.benchmarks.soak_host import SAFEGUARDS
from tests.observe import sql
from tests.pgbouncer import pgbouncer
from tests.scenarios.processes import Server, free_port

KEY = "the-owner-key-of-the-soak"
RUNS_PER_HOST_KILL, RUNS_PER_RESTART, RUNS_PER_OUTAGE = 250, 500, 400
OUTAGE_SECONDS = 5  # Longer than a model call's own retries last, so runs have to be deferred.
SETTINGS = {
    "STEPWELL_GRACE_SECONDS": "3",  # So that a dead worker's lease is soon over.
    "STEPWELL_MAX_ATTEMPTS": "20",  # Faults come far thicker than the default allows for.
    "STEPWELL_WAIT_SECONDS": "10",
}


@dataclass(frozen=True)
class Faults:
    """How often each fault comes, as a share of the invocations or calls that it can befall."""

    cut_off: float = 0.03
    repeated: float = 0.05
    overtaken: float = 0.03  # A second worker takes up a step or a call while the first stalls.
    tool_deaths: float = 0.02
    model_failures: float = 0.02  # Outside an outage.
    crashes: bool = True  # Of the host, Postgres and the provider.


class Postgres(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.url = self.enter_context(embedded_postgres(folder))
        assert sql(self.url, "SHOW fsync") == [{"fsync": "on"}]

    def crash(self):
        """SIGQUIT stops it with no checkpoint, so it has to recover from its log."""
        server = psutil.Process(int((self._folder / "postmaster.pid").read_text().split()[0]))
        server.send_signal(signal.SIGQUIT)
        with suppress(psutil.NoSuchProcess):
            while server.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.02)
        self.close()
        self.enter_context(embedded_postgres(self._folder))


class Host(Server):
    def __init__(self, folder, options, database_url, model_url):
        port, self._folder = free_port(), folder
        self.url = f"http://127.0.0.1:{port}"
        own = {name: it for name, it in os.environ.items() if not name.startswith("STEPWELL_")}
        own |= SETTINGS | {"STEPWELL_API_KEY": KEY, "STEPWELL_DATABASE_URL": database_url}
        program = [sys.executable, "-m", "tests.benchmarks.soak_host"]
        super().__init__(
            [*program, folder, str(port), json.dumps(options)],
            ready_url=f"{self.url}/healthz",
            log=folder / "host.out",
            cwd=Path(__file__).parents[2],
            env=own | {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "none"},
        )

    def crash(self):
        self.kill(int((self._folder / "host.pid").read_text()))
        self.restart()


def crashes(runs, chance, host, postgres, provider):
    """Return each crash, with the number of runs that have begun when it comes."""

    def outage(kind):
        provider.outage = kind
        time.sleep(OUTAGE_SECONDS)
        provider.outage = None

    kinds = [("host kills", host.crash)] * max(1, runs // RUNS_PER_HOST_KILL)
    kinds += [("Postgres restarts", postgres.crash)] * max(1, runs // RUNS_PER_RESTART)
    outages = islice(cycle(OUTAGES), max(1, runs // RUNS_PER_OUTAGE))
    kinds += [("provider outages", partial(outage, kind)) for kind in outages]
    chance.shuffle(kinds)
    moments = sorted(chance.sample(range(runs * 4 // 5), len(kinds)))
    return [(at, chance.uniform(0.2, 1), *kind) for at, kind in zip(moments, kinds, strict=True)]


async def wreck(planned, callers):
    for at, delay, _, crash in planned:
        while callers.begun <= at:
            await asyncio.sleep(0.02)
        await asyncio.sleep(delay)
        await asyncio.to_thread(crash)


def tally(file):
    return Counter(file.read_text().splitlines() if file.exists() else ())


async def soak(runs, seed, folder, faults=None, without=None):
    """Return the figures, and all that is wrong. `without` names a safeguard to take out."""
    chance, began, faults = random.Random(seed), time.monotonic(), faults or Faults()
    jobs, batches = plan(runs, chance, faults.tool_deaths)
    work = [[job] for job in jobs if job.fate != "batch"]
    for batch in batches:
        work.insert(chance.randrange(len(work)), batch)
    provider = Provider(jobs, random.Random(seed), faults.model_failures)
    options = asdict(faults) | {"seed": seed, "without": without}
    with (
        ScriptedModel() as model,
        Postgres(folder / "postgres") as postgres,
        pgbouncer(postgres.url) as pooled,
        Host(folder, options | {"direct_url": postgres.url}, pooled, model.url) as host,
    ):
        model.respond = provider.respond
        planned = crashes(runs, chance, host, postgres, provider) if faults.crashes else []
        async with httpx.AsyncClient(
            base_url=host.url,
            headers={"Authorization": f"Bearer {KEY}"},
            timeout=30,
            trust_env=False,
            # httpx spends more time in searching a large pool than a new connection takes.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        ) as api:
            callers = Callers(api, folder / "ledger", chance)
            await callers.make_keys()
            await asyncio.gather(wreck(planned, callers), *map(callers.see_through, work))
            wrong = await audit_store(jobs, callers, postgres.url)
        deferred = "SELECT count(DISTINCT run) AS n FROM events WHERE type = 'run.deferred'"
        [deferred] = sql(postgres.url, deferred)
        model.verify()
    effects, outputs = tally(folder / "ledger"), [job.run["output"] for job in jobs if job.run]
    figures = {
        "runs": runs,
        "side effects": effects.total(),
        "outcomes reported as unknown": len(UNSURE.findall(str(outputs))),
        "tools' processes killed": tally(folder / "ledger.deaths").total(),
        **Counter(name for _, _, name, _ in planned),
        **provider.failed,
        "runs deferred": deferred["n"],
        **tally(folder / "faults"),
        **callers.counts,
        "seconds": round(time.monotonic() - began),
    }
    return figures, wrong + callers.wrong + provider.wrong + audit_ledger(jobs, effects)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=5000, help="20 or more")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without", choices=SAFEGUARDS, help="take this out, to see it fail")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the logs and database in")
    options = parser.parse_args()
    if options.runs < 20:
        parser.error("--runs must be 20 or more")
    with tempfile.TemporaryDirectory(prefix="stepwell-soak-") as temporary:
        folder = Path(temporary)
        if options.keep:
            folder = options.keep.resolve()
            folder.mkdir()
        figures, wrong = asyncio.run(
            soak(options.runs, options.seed, folder, without=options.without)
        )
    kinds = dict.fromkeys(KINDS, 0) | Counter(kind for kind, _ in wrong)
    for name, figure in (figures | kinds).items():
        print(f"{figure:>8,}  {name}")
    sys.exit("\n".join(f"{kind}: {what}" for kind, what in wrong) or 0)


if __name__ == "__main__":
    main()
