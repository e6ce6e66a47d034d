import asyncio
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from stepwell.errors import ProjectError, Unavailable
from stepwell.host import ToolboxLost
from stepwell.tools.context import ToolContext
from stepwell.tools.spec import ToolResult, ToolSpec
from stepwell.tools.toolbox import call_tool, needs_approval, python_tools
from tests.project.folders import write
from tests.tools.servers import awkward
from tests.tools.toolbox_host import gone, toolbox_host, until

TOOLS = """
    import asyncio, os, re, subprocess, sys, time
    from pathlib import Path
    from stepwell import ToolContext, ToolError, tool

    VERSION = 1
    print("loading")

    @tool
    def run(code: str, caller: ToolContext):
        return eval(code)

    @tool
    async def loop_id():
        return id(asyncio.get_running_loop())

    @tool(approve=lambda amount: 100 / amount < 1 if amount >= 0 else os._exit(1))
    def refund(amount: int):
        Path("refunded").touch()
        raise ToolError("Too late.")

    def meet(name, count):
        Path(f"{name}.here").touch()
        while len(list(Path().glob("*.here"))) < count:
            time.sleep(0.01)
        return VERSION

    def spin():
        child = subprocess.Popen(["sleep", "600"])
        Path("pids.new").write_text(f"{os.getpid()} {child.pid}")
        Path("pids.new").rename("pids")
        re.match("(a+)+$", "a" * 99 + "b")  # Holds the GIL.
"""
RUN = ToolSpec("run", "", {})
CALLER = ToolContext("acme", "ann", "s1", "r1", "k1", {"plan": "gold"})


@pytest.fixture
async def host(tmp_path):
    files = {"tools/kit.py": TOOLS, "json.py": "1 / 0"}
    async with toolbox_host(write(tmp_path, files), size=3) as host:
        yield host


async def run(host, code, timeout=60):
    return await call_tool(host, replace(RUN, timeout=timeout), {"code": code}, CALLER)


async def spinning(root):
    await until((root / "pids").exists)
    return (root / "pids").read_text().split()


async def test_calls_share_a_warm_worker_and_its_loop(host):
    await host.pool.start()
    specs = {spec.name: spec for spec in await python_tools(host)}
    assert list(specs) == ["run", "loop_id", "refund"]
    assert json.loads((await run(host, "caller.payload()")).content) == CALLER.payload()
    first, second = [await call_tool(host, specs["loop_id"], {}, CALLER) for _ in range(2)]
    assert int(first.content) == int(second.content)
    assert await run(host, "asyncio.run(asyncio.sleep(0, 'ok'))") == ToolResult("ok")
    assert (await run(host, "'é' * 5_000_000")).content == "é" * 5_000_000
    heavy = "[name for name in ('psycopg', 'mcp', 'litellm', 'boto3') if name in sys.modules]"
    assert await run(host, heavy) == ToolResult("[]")


async def test_failures_are_results(host):
    assert await run(host, "1 / 0") == ToolResult("ZeroDivisionError: division by zero", True)
    assert await run(host, "sys.exit(3)") == ToolResult("SystemExit: 3", True)
    refund = await call_tool(host, ToolSpec("refund", "", {}), {"amount": 1}, CALLER)
    assert refund == ToolResult("Too late.", True)
    missing = await call_tool(host, ToolSpec("refnd", "", {}), {}, CALLER)
    assert "Did you mean 'refund'?" in missing.content
    assert "Traceback" in host.log.read_text()


async def test_approval_never_runs_the_tool_and_asks_when_in_doubt(host):
    spec = ToolSpec("refund", "", {}, approval="depends")
    answers = [
        await needs_approval(host, spec, {"amount": n}, CALLER) for n in (5, 500, 0, "x", -1)
    ]
    assert answers == [False, True, True, True, True]
    assert not (host.root / "refunded").exists()


async def test_stdio_and_the_environment(host, monkeypatch):
    for name in ("STEPWELL_DATABASE_URL", "STEPWELL_API_KEY", "STEPWELL_SHOP"):
        monkeypatch.setenv(name, "hunter2")
    secrets = "sorted(name for name, value in caller.secrets.items() if value == 'hunter2')"
    assert await run(host, secrets) == ToolResult('["STEPWELL_SHOP"]')
    assert await run(host, "print('one') or os.system('echo two; cat')") == ToolResult("0")
    assert (await run(host, "input()")).content.startswith("EOFError")
    assert "one\ntwo\n" in host.log.read_text()
    assert "hunter2" not in host.log.read_text()


async def test_a_tool_that_hangs_or_exits_harms_nothing_else(host):
    bystander = asyncio.create_task(run(host, "meet('a', 2)"))
    await until((host.root / "a.here").exists)
    with pytest.raises(ToolboxLost, match="exited with status 3"):
        await run(host, "os._exit(3) if os.fork() else time.sleep(600)")
    with pytest.raises(ToolboxLost, match="no answer in 1 seconds"):
        await run(host, "spin()", timeout=1)
    pids = await spinning(host.root)
    await until(lambda: all(map(gone, pids)))
    assert await run(host, "meet('b', 2)") == await bystander == ToolResult("1")


async def test_a_worker_that_died_idle_loses_no_call(host):
    pid = int((await run(host, "os.getpid()")).content)
    os.kill(pid, signal.SIGKILL)
    await until(lambda: gone(pid))
    await asyncio.sleep(0.1)
    assert await run(host, "1") == ToolResult("1")


async def test_a_fork_server_that_died_is_replaced_and_its_workers_go_on(host):
    worker = psutil.Process(int((await run(host, "os.getpid()")).content))
    server = worker.parent().parent()
    assert server.ppid() == os.getpid()
    server.kill()
    await until(lambda: gone(server.pid))
    assert await run(host, "os.getpid()") == ToolResult(str(worker.pid))
    await host.pool.reload()
    assert await run(host, "os.getpid()") != ToolResult(str(worker.pid))
    assert await run(host, "1") == ToolResult("1")


async def test_a_new_worker_has_todays_environment(host, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("SHOP", "old")
    assert await run(host, "os.environ['SHOP']") == ToolResult("old")
    monkeypatch.delenv("SHOP")
    await host.pool.reload()
    assert await run(host, "'SHOP' in os.environ") == ToolResult("false")
    monkeypatch.setenv("PYTHONPATH", str(folder := tmp_path_factory.mktemp("library")), ":")
    await host.pool.reload()
    assert await run(host, f"{str(folder)!r} in sys.path") == ToolResult("true")


async def test_calls_are_parallel_up_to_the_pools_size(host):
    results = await asyncio.gather(*(run(host, f"meet({n}, 3) * os.getpid()") for n in range(9)))
    assert len({int(result.content) for result in results}) == 3


async def test_reload_lets_calls_finish(host):
    await host.pool.start()
    await host.pool.reload()
    old = asyncio.create_task(run(host, "meet('a', 2)"))
    await until((host.root / "a.here").exists)
    write(host.root, {"tools/kit.py": TOOLS.replace("VERSION = 1", "VERSION = 2")})
    await host.pool.reload()
    assert await run(host, "meet('b', 2)") == ToolResult("2")
    assert await old == ToolResult("1")
    assert await run(host, "VERSION") == ToolResult("2")


@pytest.mark.parametrize(
    ("code", "said"),
    [("def f(:", "tools/kit.py, line 1: SyntaxError"), ("import os; os._exit(3)", "status 3")],
)
async def test_broken_code(host, code, said):
    write(host.root, {"tools/kit.py": code})
    with pytest.raises(ProjectError, match=said):
        await python_tools(host)
    assert (await run(host, "1")).is_error


async def test_cancelling_a_call_kills_its_worker(host):
    call = asyncio.create_task(run(host, "spin()"))
    pids = await spinning(host.root)
    call.cancel()
    await until(lambda: all(map(gone, pids)))
    assert await run(host, "1") == ToolResult("1")


async def test_closing(host):
    call = asyncio.create_task(run(host, "spin()"))
    await spinning(host.root)
    await host.pool.close()
    with pytest.raises(ToolboxLost):
        await call
    with pytest.raises(Unavailable):
        await run(host, "1")


PARENT = """
import asyncio, sys
from pathlib import Path
from stepwell import ToolContext
from stepwell.project.config import McpServer
from stepwell.tools import toolbox
from stepwell.tools.mcp.servers import call_tool
from stepwell.tools.spec import ToolSpec
from tests.tools.toolbox_host import ToolboxHost

async def main():
    host = ToolboxHost(Path(sys.argv[1]))
    servers = {"s": McpServer(command="python", args=[sys.argv[2]])}
    await asyncio.gather(
        toolbox.call_tool(host, ToolSpec("run", "", {}), {"code": "spin()"}, ToolContext()),
        call_tool(host, ToolSpec("s/pay", "", {}), {"sleep": 600}, ToolContext(), servers),
    )

asyncio.run(main())
"""


async def test_everything_dies_with_a_parent_killed_mid_call(host, pytestconfig):
    command = [sys.executable, "-c", PARENT, host.root, awkward.__file__]
    calls = host.root / "calls"
    with subprocess.Popen(command, cwd=pytestconfig.rootpath) as parent:
        try:
            pids = await spinning(host.root)
            await until(lambda: calls.exists() and calls.read_text())
            pids += calls.read_text().split()
            assert not any(map(gone, pids))
        finally:
            parent.kill()
    await until(lambda: all(map(gone, pids)))
