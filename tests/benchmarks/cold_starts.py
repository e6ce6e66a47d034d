"""Each function from a new process to its first piece of real work, in turn with LangGraph.

The bundles are those that a deploy builds, but for this machine's processor. LangGraph runs on the
same Python. A first token counts once a client that follows the run has it.
"""

import json
import os
import platform
import re
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
from psycopg.conninfo import conninfo_to_dict
from uv import find_uv_bin

from stepwell.project.load import load_project
from stepwell_infra.aws.bundles import build
from stepwell_infra.aws.bundles.target import find_interpreter
from tests.benchmarks.lambdas import Lambdas
from tests.benchmarks.speed.table import Ratio, Row, Under, bedrock_ratio
from tests.benchmarks.stand_ins import aws
from tests.scenarios.emulator import lambda_python
from tests.scenarios.local import sqs_event
from tests.scenarios.processes import run

STARTS = 5
PEER_LOCK = Path(__file__).parent / "speed" / "peer-requirements.txt"
OWNER_KEY = "only-for-this-benchmark"
UNUSED_DEFAULTS = {"default_model": "bedrock/none", "default_embedding_model": "bedrock/none"}
VARIABLES = {
    "STEPWELL_DATABASE_SECRET": "database",
    "STEPWELL_OWNER_KEY_SECRET": "owner",
    "STEPWELL_SECRETS": "project",
    "STEPWELL_TOOLBOX": "toolbox",
    "STEPWELL_STATE_MACHINE": "runs",
    "STEPWELL_UPKEEP_QUEUE_URL": "upkeep",
    "STEPWELL_SLOW_QUEUE_URL": "upkeep-slow",
    "STEPWELL_EVENT_BUS": "results",
    "STEPWELL_DEPLOYMENT": "benchmark",
}


def measure(rig):
    python = _peer_python(rig.folder / "cold-peer")
    with deployed(rig) as stack:
        starts = {
            "peer": lambda: rig.cold_peer("langgraph", python),
            "step": lambda: stack.step("adder"),
            "bedrock": lambda: stack.step("bedrock"),
            "litellm": lambda: stack.step("bridged"),
            "warmed": lambda: stack.step("adder", snapshot=True),
            "warmed bedrock": lambda: stack.step("bedrock", snapshot=True),
            "warmed litellm": lambda: stack.step("bridged", snapshot=True),
            "api": stack.api,
            "tool": stack.tool,
            "trigger": stack.trigger,
        }
        count = 1 if rig.small else STARTS
        passes = [{name: start() for name, start in starts.items()} for _ in range(count)]
    ms = {name: 1e3 * median(each[name][0] for each in passes) for name in starts}
    mb = {name: median(each[name][1] for each in passes) for name in starts}
    return _rows(ms, mb)


def _rows(ms, mb):
    def row(name, figures, key, **more):
        return Row(name, figures[key], figures["peer"], **more)

    def wires(figures, prefix=""):
        return {wire: figures[prefix + wire] for wire in ("bedrock", "litellm")}

    cold = row("Cold `step`, first token, ms", ms, "step", target=Ratio(0.33), **wires(ms))
    return [
        cold,
        row("Its peak resident, MB", mb, "step", target=Under(90, "MB"), **wires(mb)),
        bedrock_ratio("Cold `step`", cold),
        Row("`step` after SnapStart's warm-up, ms", ms["warmed"], **wires(ms, "warmed ")),
        row("Cold `api`, a run started, ms", ms, "api", target=Ratio(0.4)),
        row("Cold `tool`, a call made, ms", ms, "tool", target=Ratio(0.4)),
        row("Cold `trigger`, a run started, ms", ms, "trigger", target=Ratio(0.4)),
    ]


class Stack:
    """Each method starts one function, and gives its seconds and its peak MB."""

    def __init__(self, lambdas, cloud, http, url):
        self._lambdas, self._cloud, self._http, self._url = lambdas, cloud, http, url

    def api(self):
        start = time.perf_counter()
        with self._lambdas.api(self._http) as (api, url):
            ticket = self._start_run(url, "adder", rounds=0)
            sample = time.perf_counter() - start, api.peak_mb
        self._cancel(ticket)
        return sample

    def step(self, agent, *, snapshot=False):
        """With `snapshot`, the clock starts where Lambda would have restored one."""
        ticket = self._start_run(self._url, agent, rounds=0)
        kind = "snap-start" if snapshot else "on-demand"
        with self._http.stream("GET", f"{self._url}/v1/runs/{ticket['run']}/events") as events:
            start = time.perf_counter()
            with self._lambdas.function("step", AWS_LAMBDA_INITIALIZATION_TYPE=kind) as step:
                start = time.perf_counter() if snapshot else start
                step.send(ticket)
                assert "event: text.delta" in events.iter_lines()
                seconds = time.perf_counter() - start
                assert step.reply()["next"] == "stop"
                return seconds, step.peak_mb

    def tool(self):
        ticket = self._start_run(self._url, "adder", rounds=1)
        with self._lambdas.function("step") as step:
            [call] = step.invoke(ticket)["calls"]
        start = time.perf_counter()
        with self._lambdas.function("tool") as tool:
            tool.invoke(ticket | {"call": call})
            sample = time.perf_counter() - start, tool.peak_mb
        self._cancel(ticket)
        events = self._http.get(f"{self._url}/v1/runs/{ticket['run']}/events").text
        result = json.loads(re.search(r"event: tool.result\ndata: (.*)", events)[1])
        assert not result["is_error"], result
        return sample

    def trigger(self):
        body = json.dumps({"agent": "adder", "input": "@rounds 0"})
        event = sqs_event("requests", str(time.time_ns()), body)
        start = time.perf_counter()
        with self._lambdas.function("trigger") as trigger:
            assert trigger.invoke(event) == {"batchItemFailures": []}
            sample = time.perf_counter() - start, trigger.peak_mb
        self._cancel(self._cloud.executions.get_nowait())
        return sample

    def _start_run(self, url, agent, rounds):
        body = {"agent": agent, "input": f"@rounds {rounds}"}
        self._http.post(f"{url}/v1/runs", json=body).raise_for_status()
        return self._cloud.executions.get_nowait()

    def _cancel(self, ticket):
        self._http.post(f"{self._url}/v1/runs/{ticket['run']}/cancel").raise_for_status()


@contextmanager
def deployed(rig):
    """The database is migrated, and one `api` and the `toolbox` are warm."""
    bundles, python = _bundles(rig.project()), find_interpreter(lambda_python())
    headers = {"authorization": f"Bearer {OWNER_KEY}"}
    with aws() as cloud, httpx.Client(headers=headers, trust_env=False, timeout=60) as http:
        cloud.secrets = _secrets(rig)
        environment = {"PATH": os.defpath, "HOME": str(rig.folder)} | cloud.environment | VARIABLES
        lambdas = Lambdas(bundles, python, environment, rig.folder)
        with lambdas.function("toolbox", STEPWELL_PROJECT="project") as cloud.functions["toolbox"]:
            with lambdas.function("migrate") as migrate:
                migrate.invoke(UNUSED_DEFAULTS)
            with lambdas.api(http) as (_, url):
                yield Stack(lambdas, cloud, http, url)


def _bundles(project):
    here = "x86_64" if platform.machine() == "x86_64" else "arm64"
    return build(load_project(project), architecture=here, python=lambda_python()).functions


def _secrets(rig):
    login = conninfo_to_dict(rig.database("cold")) | {"sslmode": "disable"}
    names = "OPENAI_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "SCRIPTED_MODEL_URL"
    model = {name: rig.env[name] for name in names}
    return {"database": json.dumps(login), "owner": OWNER_KEY, "project": json.dumps(model)}


def _peer_python(venv):
    uv = find_uv_bin()
    run([uv, "venv", "--python", find_interpreter(lambda_python()), venv])
    run([uv, "pip", "install", "--python", venv, "--compile-bytecode", "-r", PEER_LOCK])
    return venv / "bin" / "python"
