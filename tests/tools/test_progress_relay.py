"""Progress on a host whose toolbox replies once, through the real handler and whole runs."""

import asyncio
import json
from pathlib import Path

import pytest

from stepwell.errors import Unavailable
from stepwell.testing import Call, Say, harness
from tests.project.folders import write

KIT = """
import os, time
from stepwell import tool

@tool
def slow(gate: str):
    yield "Using " + os.environ["SHOP_TOKEN"]
    while not os.path.exists(gate):
        time.sleep(0.02)
    yield {"progress": 2, "total": 2}

def steps():
    yield "Only step"

@tool
def plain():
    return steps()
"""


async def test_progress_comes_through_the_bucket_and_with_the_reply(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "sk-shop-000000001")
    files = {
        "tools/kit.py": KIT,
        ".env": "SHOP_TOKEN=sk-shop-000000001",
        "agents/main.yaml": "model: openai/any\ntools: [slow, plain]",
    }
    async with harness(write(tmp_path, files)) as app:
        gate, polled, get = tmp_path / "gate", [], app.host.get_file

        async def get_file(key):
            polled.append(key)
            if len(polled) == 1:
                raise Unavailable("The bucket is down.")
            stored = await get(key)
            if stored:  # The tool can end only once its progress has come through the bucket.
                assert b"sk-shop" not in stored
                await asyncio.to_thread(gate.touch)
            return stored

        async def reports_of(call):
            app.model.script(Say(calls=[call]), "done")
            events = await app.events(await app.run("go"))
            reports = [it.data for it in events if it.type == "tool.progress"]
            return [(it["progress"], it["message"]) for it in reports]

        monkeypatch.setattr(app.host, "streams_progress", False)
        monkeypatch.setattr(app.host, "get_file", get_file)
        assert await reports_of(Call("plain")) == [(1, "Only step")]
        assert polled == []
        reports = await reports_of(Call("slow", {"gate": str(gate)}))
        assert reports == [(1, "Using [secret]"), (2, None)]
        while await get(polled[0]):  # On a loaded machine, the deletion may outlast the call.
            await asyncio.sleep(0.02)


@pytest.mark.interop
async def test_a_stdio_servers_progress_is_relayed(tmp_path, monkeypatch):
    server = {"command": "python", "args": [str(Path(__file__).parent / "servers/studio.py")]}
    files = {
        "stepwell.yaml": json.dumps({"mcp": {"studio": server}}),
        "agents/main.yaml": "model: openai/any\ntools: [studio/work]",
    }
    async with harness(write(tmp_path, files)) as app:
        monkeypatch.setattr(app.host, "streams_progress", False)
        app.model.script(Say(calls=[Call("studio__work")]), "done")
        events = await app.events(await app.run("go"))
    done = [it.data["progress"] for it in events if it.type == "tool.progress"]
    assert (done[0], done[-1]) == (1, 200) and done == sorted(set(done))
