"""The official suite's client scenarios, each through a whole Stepwell: API, runs and Postgres."""

import asyncio
import json
import os
import shlex
import sys
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml

from stepwell.client import AsyncClient
from stepwell.testing import harness
from stepwell.tools.mcp.servers import close_servers
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER
from tests.tools.conformance.person import Person, server_for, source_of

pytestmark = [pytest.mark.interop, pytest.mark.timeout(600)]

HERE = Path(__file__).parent
MODULES = HERE.parents[2] / "node_modules"
SUITE = MODULES / "@modelcontextprotocol/conformance"
REFUSALS = {  # Scenarios in which a client must give up, and what Stepwell says.
    "auth/scope-retry-limit": "did not grant the scopes",
    "auth/resource-mismatch": "is for a different resource",
    "auth/metadata-issuer-mismatch": "has a different issuer",
    "auth/iss-supported-missing": "has no iss parameter",
    "auth/iss-wrong-issuer": "iss is not",
    "auth/iss-unexpected": "iss is not",
    "auth/iss-normalized": "iss is not",
}


def write_project(folder, scenarios):
    servers = {source_of(name): server_for(name) for name in scenarios}
    (folder / "agents").mkdir()
    (folder / "agents/idle.yaml").write_text("model: openai/scripted")
    (folder / "stepwell.yaml").write_text(yaml.safe_dump({"mcp": servers}))


async def play(person, patch, turn, errors, reader, writer):
    """The suite starts all its scenarios at once, and one of them measures time."""
    scenario, failure = json.loads(await reader.readline()), None
    async with turn:
        try:
            await person(**scenario).play(patch)
        except Exception as error:
            failure = errors[scenario["name"]] = str(error)
        await close_servers()  # A scenario ends only when its client's streams have.
    writer.write(json.dumps(failure).encode() + b"\n")
    writer.close()


async def run_suite(revision, port, results):
    command = shlex.join([sys.executable, "-S", str(HERE / "client.py"), str(port)])
    suite = await asyncio.create_subprocess_exec(
        *(MODULES / ".bin/node", "--require", HERE / "loopback.cjs", SUITE / "dist/index.js"),
        *("client", "--requirements", revision, "--command", command, "--timeout", "540000"),
        *("--expected-failures", HERE / f"expected-failures-{revision}.yaml", "-o", results),
        env={"PATH": os.defpath, "NO_COLOR": "1"},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        output, _ = await suite.communicate()
    finally:
        if suite.returncode is None:
            suite.kill()
    return suite.returncode, output.decode()


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
async def test_client_scenarios(revision, tmp_path, monkeypatch):
    listed = yaml.safe_load((SUITE / f"requirements/{revision}.yaml").read_text())
    unscored = [it["scenario"] for it in listed["not_scored"] if it["leg"] == "client"]
    write_project(tmp_path, [*listed["client"], *unscored])
    async with (
        harness(tmp_path) as stepwell,
        serve(stepwell.host, owner_keys=[OWNER]) as url,
        AsyncClient(url, OWNER) as client,
        httpx.AsyncClient(follow_redirects=True, timeout=60) as browser,
    ):
        person = partial(Person, stepwell, client, browser)
        handler = partial(play, person, monkeypatch, asyncio.Lock(), errors := {})
        async with await asyncio.start_server(handler, "127.0.0.1", 0) as desk:
            port = desk.sockets[0].getsockname()[1]
            code, output = await run_suite(revision, port, tmp_path / "results")
    print(output)
    assert code == 0
    # The suite also passes a client that did the right things and then failed.
    excused = yaml.safe_load((HERE / f"expected-failures-{revision}.yaml").read_text())["client"]
    assert {name: errors[name] for name in errors.keys() - {*excused, *REFUSALS}} == {}
    for name in REFUSALS.keys() & listed["client"]:
        assert REFUSALS[name] in errors[name]
