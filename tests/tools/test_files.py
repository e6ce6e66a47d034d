"""Files into and out of tools, through whole runs and the HTTP API."""

import base64
import json

import httpx
import pytest
import pytest_asyncio

from stepwell import File, ToolContext
from stepwell.client import AsyncClient
from stepwell.errors import NotFound, RequestError
from stepwell.files import BINARY, safe_name
from stepwell.memory.attachments.store import keep_made
from stepwell.testing import Call, Fail, Say, ScriptedModel, crashtest, harness
from stepwell.tools import transfers
from stepwell.tools.files import with_mentions
from stepwell.tools.http.exchange import Reply
from stepwell.tools.rest.results import result_of
from stepwell.tools.spec import ToolResult
from stepwell.tools.transfer_client import upload
from stepwell.tools.workspace import Workspace
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER, bearer
from tests.memory.documents.samples import PNG
from tests.memory.tables.samples import workbook
from tests.observe import sql

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOOLS = '''
from concurrent.futures import ThreadPoolExecutor

from stepwell import File, ToolContext, tool


@tool
def make(names: list[str], hex: str = "00ff", times: int = 1) -> dict:
    """Return files among other values."""
    return {"count": len(names), "made": [File(it, bytes.fromhex(hex) * times) for it in names]}


@tool
def read(name: str, caller: ToolContext) -> list:
    """Describe a file."""
    file = caller.files[name]
    return [file.name, file.media_type, file.data.hex()]


@tool
def read_all(caller: ToolContext) -> dict:
    """Read every file, from several threads."""
    with ThreadPoolExecutor() as pool:
        return {it.name: it.data.hex() for it in pool.map(caller.files.get, caller.files)}


@tool(cache=600, cache_shared=True)
def cached(name: str, caller: ToolContext) -> str:
    """Read a file, through the cache."""
    return caller.files[name].data.hex()


@tool(cache=600)
def cached_chart() -> File:
    """Return a file, through the cache."""
    return File("chart.bin", b"\\x00")


@tool(approve=lambda caller: "signed.bin" not in caller.files)
def pay(caller: ToolContext) -> str:
    """Pay, at once if the order is signed."""
    return "paid"
'''
LARGE_SERVER = """
from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("big")


@server.tool()
def draw() -> Image:
    return Image(data=b"\\x89PNG" + bytes(7_000_000), format="png")


server.run()
"""
SEEING = {"name": "openai/any", "images": True, "retries": 0}
AGENTS = {
    "main": {"model": SEEING, "tools": ["*", "list_files", "read_file", "write_file"]},
    "coder": {"model": SEEING, "tools": ["run_python"]},
    "maker": {"model": SEEING, "tools": ["make"]},
    "lead": {"model": SEEING, "agents": ["main"]},
}


def write_project(project):
    for folder in ("agents", "tools"):
        (project / folder).mkdir()
    for name, agent in AGENTS.items():
        (project / f"agents/{name}.yaml").write_text(json.dumps(agent))
    (project / "tools/all.py").write_text(TOOLS)
    (project / "stepwell.yaml").write_text("default_agent: main")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def app(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    write_project(project)
    async with (
        harness(project) as running,
        serve(running.host, owner_keys=[OWNER]) as url,
        AsyncClient(url, OWNER) as running.client,
    ):
        running.url = url
        yield running


def attached(*pairs):
    return [{"name": name, "data": base64.b64encode(data).decode()} for name, data in pairs]


async def call(app, tool, arguments, agent="main", **request):
    """Make a run with one call, and return the run and what the model was told."""
    app.model.script(Say(calls=[Call(tool, arguments)]), "done")
    run = await app.run("go", agent=agent, **request)
    assert run.status == "succeeded", run.error
    return run, app.model.requests[-1].results[-1]


async def test_a_returned_image_is_listed_shown_and_downloaded(app):
    run, told = await call(app, "make", {"names": ["chart.png"], "hex": PNG.hex()})
    [file] = run.files
    assert (file.name, file.media_type, file.size) == ("chart.png", "image/png", len(PNG))
    [event] = [it.data for it in await app.events(run) if it.type == "tool.result"]
    assert event["files"] == [file.model_dump()]
    assert await app.client.attachments.download(run.id, file.id) == PNG
    assert '"count": 1' in told
    assert app.model.requests[-1].images == [
        f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    ]


async def test_a_returned_page_is_never_rendered(app):
    run, _ = await call(app, "make", {"names": ["page.html"], "hex": b"<p>Hi".hex()})
    async with httpx.AsyncClient(base_url=app.url, headers=bearer(OWNER)) as http:
        headers = (await http.get(f"/v1/runs/{run.id}/attachments/{run.files[0].id}")).headers
    assert (run.files[0].media_type, headers["content-type"]) == ("text/html", BINARY)
    assert headers["content-disposition"].startswith("attachment;")
    assert headers["content-security-policy"].startswith("sandbox")


async def test_returned_files_get_safe_names_and_later_tools_read_them(app):
    names = ["../a.bin", "..\\a.bin", "b" * 300 + ".bin"]
    run, told = await call(app, "make", {"names": names}, session="made")
    assert [it.name for it in run.files] == [".._a.bin", "b" * 236 + ".bin"]
    assert json.loads(told)["made"][0] == {"file": ".._a.bin", "media_type": BINARY, "bytes": 2}
    newer, _ = await call(app, "make", {"names": [".._a.bin"], "hex": "01"}, session="made")
    _, told = await call(app, "read", {"name": ".._a.bin"}, session="made")
    assert json.loads(told)[2] == "01"
    assert await app.client.attachments.download(run.id, run.files[0].id) == b"\x00\xff"
    with pytest.raises(NotFound):
        await app.client.attachments.download(newer.id, run.files[0].id)


async def test_attachments_of_one_name_are_numbered_unless_they_are_the_same_file(app):
    first = attached(("a.bin", b"\x01"), ("a.bin", b"\x02"))
    await call(app, "list_files", {}, session="twins", attachments=first)
    again = attached(("a.bin", b"\x01"), ("a.bin", b"\x03"))
    _, told = await call(app, "read_all", {}, session="twins", attachments=again)
    assert json.loads(told) == {"a.bin": "01", "a (2).bin": "02", "a (3).bin": "03"}
    assert '"a (3).bin", application/octet-stream, 1 bytes' in app.model.requests[-1].text


async def test_a_tool_loads_only_what_it_reads_and_leaves_nothing_in_the_bucket(app, monkeypatch):
    loaded, load = [], Workspace.file
    monkeypatch.setattr(Workspace, "file", lambda it, path: loaded.append(path) or load(it, path))
    files = attached(("a.bin", b"\x01"), ("b.png", PNG))
    _, told = await call(app, "read", {"name": "b.png"}, attachments=files)
    assert (json.loads(told), loaded) == (["b.png", "image/png", PNG.hex()], ["b.png"])
    assert list(app.host.files._folder.iterdir()) == []


@pytest.mark.parametrize("other", [{"user": "bo"}, {"session": "other"}, {"tenant": "acme"}])
async def test_a_tool_sees_only_its_callers_session(app, other):
    own = {"user": "ann", "session": "private"}
    await call(app, "list_files", {}, attachments=attached(("pay.bin", b"\x01")), **own)
    _, told = await call(app, "read", {"name": "pay.bin"}, **own | other)
    assert "There is no file 'pay.bin'" in told


async def test_changing_the_workspace_leaves_the_run_its_attachment(app):
    files = attached(("notes.txt", b"one\r\ntwo\nthree"))
    arguments = {"path": "notes.txt", "start_line": 2, "lines": 1}
    run, told = await call(app, "read_file", arguments, session="notes", attachments=files)
    assert told == "two\n"
    await call(app, "write_file", {"path": "notes.txt", "content": "new"}, session="notes")
    workspace = Workspace(app.host.runtime.database.tenant("default"), "", "notes")
    assert await workspace.read("notes.txt") == b"new"
    async with workspace.scope.transaction() as tx:
        await Workspace(tx, "", "notes").save({"notes.txt": None})
    assert await workspace.files() == {}
    kept = await app.client.attachments.download(run.id, run.attachments[0].id)
    assert kept == b"one\r\ntwo\nthree"


async def test_run_python_reads_an_attachment_and_gives_back_what_it_writes(app):
    code = "open('out/b.txt', 'w').write(open('a.log7').read().upper())"
    arguments = {"code": f"import os\nos.mkdir('out')\n{code}", "files": ["a.log7"]}
    run, told = await call(
        app, "run_python", arguments, "coder", attachments=attached(("a.log7", b"hi"))
    )
    assert [it.name for it in run.files] == ["b.txt"], told
    assert await app.client.attachments.download(run.id, run.files[0].id) == b"HI"


async def test_run_python_and_read_file_get_a_workbook_as_csv(app):
    rows = [["Sales"], [], ["Item", "Price"], ["Tea", (1234.567, "$#,##0")], ["Jam", 1], ["Ham"]]
    data = workbook(lambda it: it["May"].merge_cells("B5:B6"), May=rows, Notes=[["a"], ["b"]])
    own = {"session": "workbook"}
    code = "import csv\nrows = csv.DictReader(open('a.xlsx/May.csv').read().splitlines())\n"
    arguments = {"code": code + "sum(float(it['Price'] or 0) for it in rows)", "files": ["a.xlsx"]}
    files = attached(("a.xlsx", data))
    _, told = await call(app, "run_python", arguments, "coder", attachments=files, **own)
    assert told == "1235.567"
    _, told = await call(app, "read_file", {"path": "a.xlsx"}, **own)
    assert "a.xlsx/May.csv, a.xlsx/Notes.csv" in told
    _, told = await call(app, "read_file", {"path": "a.xlsx/May.csv"}, **own)
    assert told == "Item,Price\nTea,1234.567\nJam,1\nHam,\n"
    arguments = {"code": "open('a.xlsx/May.csv', 'w').write('x')", "files": ["a.xlsx"]}
    _, told = await call(app, "run_python", arguments, "coder", **own)
    assert "is read-only" in told
    _, told = await call(app, "read_file", {"path": "a.xlsx/May.csv"}, user="bo", **own)
    assert "There is no file" in told


@pytest.mark.interop
async def test_run_python_sums_a_table_that_is_over_its_limit_in_parts(app):
    count = 150_000
    table = "id,city,note,amount\n" + "".join(f"{n},Oslo,paid by card,3\n" for n in range(count))
    sent = {"name": "a.csv", "upload": await app.client.attachments.upload(table.encode() * 2)}
    arguments = {"code": "1", "files": ["a.csv"]}
    _, told = await call(app, "run_python", arguments, "coder", attachments=[sent], session="big")
    assert "Its files: part-1.csv, part-2.csv" in app.model.requests[-1].text
    total = 0
    for path in told.partition("these files: ")[2].split(", "):
        code = f"import csv\nsum(int(it['amount']) for it in csv.DictReader(open({path!r})))"
        arguments = {"code": code, "files": [path]}
        total += int((await call(app, "run_python", arguments, "coder", session="big"))[1])
    assert total == 2 * 3 * count


async def test_a_file_that_no_reader_knows_needs_a_tool_that_can_read_it(app):
    scan = attached(("scan.tiff", b"II*\x00"))
    with pytest.raises(RequestError, match="needs a tool that can read it"):
        await app.run("go", agent="maker", attachments=scan)
    sent = {"name": "scan.tiff", "upload": await app.client.attachments.upload(b"II*\x00")}
    refused = await app.run("go", agent="maker", attachments=[sent])
    assert "needs a tool that can read it" in refused.error.message
    app.model.script("done")
    assert (await app.run("go", agent="lead", attachments=scan)).status == "succeeded"
    assert app.model.requests[-1].images == []
    assert '"scan.tiff", image/tiff, 4 bytes' in app.model.requests[-1].text


async def test_the_cache_never_answers_from_another_file_or_without_its_files(app):
    for data in (b"\x01", b"\x02"):
        _, told = await call(
            app, "cached", {"name": "a.bin"}, attachments=attached(("a.bin", data))
        )
        run, _ = await call(app, "cached_chart", {})
        assert (told, len(run.files)) == (data.hex(), 1)


async def test_an_approve_function_sees_the_files(app):
    _, told = await call(app, "pay", {}, attachments=attached(("signed.bin", b"\x01")))
    assert told == "paid"


async def test_a_retry_lists_the_files_of_the_calls_that_it_keeps(app):
    app.model.script(Say(calls=[Call("make", {"names": ["a.bin"]})]), Fail(400), "done")
    failed = await app.run("go", agent="maker")
    retry = await app.client.runs.wait((await app.client.runs.retry(failed.id))["id"])
    assert [it["id"] for it in retry["files"]] == [failed.files[0].id]
    assert await app.client.attachments.download(retry["id"], failed.files[0].id) == b"\x00\xff"


async def test_a_fork_has_the_attachments_and_the_files_of_the_steps_that_it_copies(app):
    calls = [Say(calls=[Call("make", {"names": [name]})]) for name in ("a.bin", "b.bin")]
    app.model.script(*calls, "done")
    source = await app.run("go", agent="main", attachments=attached(("in.bin", b"\x01")))
    app.model.script(Say(calls=[Call("read_all", {})]), "forked")
    fork = await app.client.runs.wait((await app.client.runs.fork(source.id, 3)).id)
    assert (fork.output, [it.name for it in fork.files]) == ("forked", ["a.bin"])
    seen = json.loads(app.model.requests[-1].results[-1])
    assert (seen["in.bin"], seen["a.bin"]) == ("01", "00ff")
    assert await app.client.attachments.download(fork.id, fork.files[0].id) == b"\x00\xff"
    with pytest.raises(NotFound):
        await app.client.attachments.download(fork.id, source.files[1].id)


async def test_a_direct_call_that_returns_files_has_json_for_its_output(app):
    started = await app.client.tools.call("make", {"names": ["a.png"], "hex": PNG.hex()})
    run = await app.client.runs.wait(started.id)
    assert [it["file"] for it in json.loads(run.output)["made"]] == [run.files[0].name]


async def test_the_files_of_an_attempt_that_died_are_hidden_and_then_deleted(app):
    run, _ = await call(app, "list_files", {}, session="crash")
    scope = app.host.runtime.database.tenant("default")
    for claim in (1, 2):
        await keep_made(scope, run.id, [File(f"{claim}.bin", b"x", "a/b")], call="9", claim=claim)
    assert (await app.client.runs.get(run.id))["files"] == []
    assert await Workspace(scope, "", "crash").files() == {}
    await scope.rows("SELECT settle_files(%s, '9', 2)", run.id)
    assert list(await Workspace(scope, "", "crash").files()) == ["2.bin"]
    assert len(sql(app.database_url, f"SELECT id FROM attachments WHERE run = '{run.id}'")) == 1


async def test_files_over_the_limit_are_an_error_that_says_the_tool_ran(app):
    run, told = await call(app, "make", {"names": ["a.bin"], "times": 25_000_001})
    assert run.files == [] and "The tool ran, but its files were not kept" in told


async def test_erasing_a_user_deletes_their_files_and_what_a_crash_left_in_the_bucket(app):
    run, _ = await call(app, "make", {"names": ["a.bin"]}, user="cy", session="s")
    left = transfers.transfers_of("default", "cy", "s") + "call/data"
    others = transfers.transfers_of("default", "di", "s") + "call/reply"
    for key in (left, others):
        upload(await app.host.transfer_upload_url(key), b"x")  # The toolbox writes in this way.
    await app.client.users.erase("cy")
    assert [await app.host.get_file(key) for key in (left, others)] == [None, b"x"]
    await app.host.delete_file(others)
    assert sql(app.database_url, f"SELECT id FROM attachments WHERE run = '{run.id}'") == []


@pytest.mark.interop
async def test_a_run_with_files_passes_the_crash_test(tmp_path):
    write_project(tmp_path)
    calls = [Call("read", {"name": "a.bin"}), Call("make", {"names": ["b.png"], "hex": PNG.hex()})]
    with ScriptedModel() as model:
        model.script(Say(calls=calls), "done")
        files = attached(("a.bin", b"\x01"))
        report = await crashtest("go", tmp_path, model=model, max_trials=12, attachments=files)
        assert "01" in model.requests[-1].results[0]
    report.verify()


@pytest.mark.interop
async def test_a_stdio_servers_reply_may_be_over_lambdas_limit(tmp_path, monkeypatch):
    write_project(tmp_path)
    (tmp_path / "server.py").write_text(LARGE_SERVER)
    servers = {"big": {"command": "python", "args": ["server.py"]}}
    (tmp_path / "stepwell.yaml").write_text(json.dumps({"default_agent": "main", "mcp": servers}))
    (tmp_path / "agents/main.yaml").write_text(json.dumps({"model": SEEING, "tools": ["big/*"]}))
    async with harness(tmp_path) as running:
        fetched, get, ask = [], running.host.get_file, running.host.toolbox

        def as_on_lambda(request, timeout, report=None):
            return ask(request | {"timeout": 600}, timeout, report)

        monkeypatch.setattr(running.host, "toolbox", as_on_lambda)
        monkeypatch.setattr(running.host, "get_file", lambda key: fetched.append(key) or get(key))
        run, told = await call(running, "big/draw", {}, "main")
        assert [it.size for it in run.files] == [7_000_004], told
        assert [key.rpartition("/")[2] for key in fetched] == ["reply"]
        assert await get(fetched[0]) is None


async def test_a_unit_test_gives_a_tool_its_files():
    caller = ToolContext(files={"caf\u00e9.csv": File("caf\u00e9.csv", b"1")})
    assert caller.files["cafe\u0301.csv"].data == b"1" and caller.files.get("b.csv") is None
    with pytest.raises(KeyError, match="Did you mean"):
        caller.files["cafe.csv"]
    assert "files" not in caller.payload()


async def test_two_files_of_one_name_in_a_result_are_numbered():
    result = with_mentions(ToolResult("Done.", files=(File("a.csv", b"1"), File("a.csv", b"22"))))
    assert result.content.splitlines() == [
        "Done.",
        '[File "a.csv": text/csv, 1 bytes]',
        '[File "a (2).csv": text/csv, 2 bytes]',
    ]


async def test_a_binary_response_is_a_file_under_the_servers_name():
    workbook = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    headers = {
        "content-type": workbook,
        "content-disposition": "attachment; filename*=UTF-8''%C3%A9.xlsx",
    }
    head = httpx.Response(200, headers=headers)
    result = result_of(Reply(head, b"PK\xff", is_cut=False), [])
    assert result.files == (File("\u00e9.xlsx", b"PK\xff", workbook),)
    cut = result_of(Reply(head, b"PK", is_cut=True), [])
    assert cut.is_error and not cut.files


@pytest.mark.parametrize(("name", "safe"), [("..", "file"), (" ", "file"), ("a\n.csv", "a_.csv")])
async def test_a_name_is_made_safe(name, safe):
    assert safe_name(name) == safe
