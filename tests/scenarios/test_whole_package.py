"""The deployed project becomes a package that does not fit in Lambda, and is deployed again.

This file sorts last, so that the other scenarios' cold starts have nothing to unpack.
"""

import shutil
import struct
from importlib.metadata import distributions, version
from pathlib import Path

import pytest

from stepwell.testing import Call, Say
from tests.scenarios.following import outcome, pending

pytestmark = [pytest.mark.rehearsal, pytest.mark.timeout(900)]


def make_a_package(project):
    """The lock has the versions that the other tests use."""
    shutil.copytree(Path(__file__).with_name("package"), project, dirs_exist_ok=True)
    (project / "requirements.txt").unlink()
    pins = sorted({(it.name, it.version) for it in distributions()})
    packages = [f'[[packages]]\nname = "{name}"\nversion = "{number}"\n' for name, number in pins]
    (project / "pylock.toml").write_text("\n".join(['lock-version = "1.0"\n', *packages]))


@pytest.fixture(scope="module")
def host(aws):
    make_a_package(aws.project)
    aws.deploy()
    return aws


async def test_a_pydantic_ai_agent_waits_for_approval_and_returns_a_chart(host, client, script):
    charting = script(Say(calls=[Call("chart_sales", {})]), "Here it is.")
    run = await client.runs.start(charting.prompt, agent="charts")
    decision = await pending(client, run)
    assert decision["tool"] == "chart_sales"
    host.kill_workers()

    await client.runs.decide(run["id"], decision["id"], approve=True)
    assert await outcome(client, run) == ("succeeded", "Here it is.")
    assert len(charting.requests) == 2
    assert f"acme 1.2.3 with pandas {version('pandas')}: North 38" in charting.results[0]
    [chart] = (await client.runs.get(run["id"]))["files"]
    data = await client.attachments.download(run["id"], chart["id"])
    assert data.startswith(b"\x89PNG") and struct.unpack(">II", data[16:24]) == (300, 200)


async def test_node_and_python_servers_still_answer(host, client, script):
    for agent, call, expected in [
        ("reader", Call("disk/read_text_file", {"path": "src/acme/sales.csv"}), "South,12"),
        ("clerk", Call("time/get_current_time", {"timezone": "Asia/Tokyo"}), "+09:00"),
    ]:
        asking = script(Say(calls=[call]), "Done.")
        run = await client.runs.start(asking.prompt, agent=agent)
        assert await outcome(client, run) == ("succeeded", "Done.")
        assert expected in asking.results[0]
