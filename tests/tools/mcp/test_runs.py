"""The protocol's features, each through a whole run."""

import asyncio
import base64
import json
from contextlib import ExitStack

import pytest
import pytest_asyncio
import yaml

from stepwell.errors import RequestError
from stepwell.testing import Call, Fail, Say, harness
from stepwell.tools import catalog
from stepwell.tools.mcp import connection
from tests.observe import sql
from tests.runs.test_prefix import assert_only_grows
from tests.tools.servers import studio

pytestmark = pytest.mark.asyncio(loop_scope="module")

PICTURE = f"data:image/png;base64,{base64.b64encode(studio.PNG).decode()}"
MODEL = {"name": "openai/any", "price": {"input": 1000, "output": 1000}}
AGENTS = {
    "main": {"tools": ["web/*", "local/*", "old/*", "mine/*", "lender/*"]},
    "seeing": {"tools": ["local/draw"], "model": MODEL | {"images": True}},
    "reader": {"resources": ["web/policy://returns", "local/order://7", "web/policy://none"]},
    "thrifty": {"tools": ["lender/need"], "limits": {"usd": 5}},
    "hopeful": {
        "tools": ["web/work", "web/wrok", "dead/*"],
        "resources": ["dead/policy://returns"],
    },
    "strict": {"tools": ["vital/*"]},
    "trusting": {"tools": ["frail/*"]},
    "steady": {"tools": ["local/draw", "flaky/*"], "model": MODEL | {"images": True}},
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    with ExitStack() as servers, ExitStack() as frail, ExitStack() as flaky:
        url = servers.enter_context(studio.serving(studio.server.streamable_http_app())) + "/mcp"
        sse = servers.enter_context(studio.serving(studio.server.sse_app())) + "/sse"
        frail_url = frail.enter_context(studio.serving(studio.server.streamable_http_app()))
        flaky_url = flaky.enter_context(studio.serving(studio.server.streamable_http_app()))
        bind = {"arguments": {"customer": "context.customer"}, "headers": {"X-User": "user"}}
        mcp = {
            "web": {"url": url},
            "old": {"url": sse},
            "local": {"command": "python", "args": [studio.__file__], "roots": ["agents"]},
            "mine": {"url": url, "bind": bind, "headers": {"x-user": "nobody"}},
            "lender": {"url": url, "sampling": True},
            "dead": {"url": "${UNSET_SERVER}"},
            "vital": {"url": "${VITAL_SERVER}", "required": True},
            "frail": {"url": f"{frail_url}/mcp", "required": True},
            "flaky": {"url": f"{flaky_url}/mcp"},
        }
        settings = {"model": MODEL, "default_agent": "main", "mcp": mcp}
        (root / "stepwell.yaml").write_text(yaml.safe_dump(settings))
        (root / "agents").mkdir()
        for name, agent in AGENTS.items():
            agent = {"limits": {"usd": 1000}} | agent | {"tool_search": {"above": 100}}
            (root / "agents" / f"{name}.yaml").write_text(yaml.safe_dump(agent))
        async with harness(root) as running:
            running.root, running.url, running.stop_frail = root, url, frail.close
            running.stop_flaky = flaky.close
            yield running


@pytest.fixture
def app(shared):
    yield shared
    shared.model.verify()


async def call(app, tool, arguments=None, *between, **fields):
    app.model.script(Say(calls=[Call(tool, arguments or {})]), *between, "done")
    return await app.run("go", **fields)


def result(app):
    return app.model.requests[-1].results[0]


async def events(app, run, kind):
    return [event.data for event in await app.events(run) if event.type == kind]


@pytest.mark.parametrize("source", ["web", "local", "old"])
async def test_resources_and_prompts_are_tools_on_every_transport(app, source):
    calls = [
        Call(f"{source}/list_resources"),
        Call(f"{source}/read_resource", {"uri": "order://9"}),
        Call(f"{source}/read_resource", {"uri": "nothing://here"}),
        Call(f"{source}/prompt_greet", {"name": "Ann"}),
    ]
    app.model.script(Say(calls=calls), "done")
    await app.run("go")
    listed, order, missing, prompt = app.model.requests[-1].results
    resource, template = map(json.loads, listed.splitlines())
    assert (resource["uri"], template["uri_template"]) == ("policy://returns", "order://{id}")
    assert (order, prompt) == ("Order 9 has shipped.", "user:\nGreet Ann.")
    assert missing.startswith("Error")


async def test_attached_resources_join_the_instructions(app):
    app.model.script("done")
    run = await app.run("go", agent="reader")
    system = app.model.requests[-1].messages[0]["content"]
    assert '<resource uri="policy://returns">\nThirty days.\n</resource>' in system
    assert "Order 7 has shipped." in system
    assert '"policy://none">\n[This resource is unavailable.]' in system
    [warning] = await events(app, run, "tools.unavailable")
    assert warning["source"] == "web/policy://none"


@pytest.mark.parametrize("source", ["web", "local"])
async def test_progress_is_throttled_and_ends_complete(app, source):
    reports = await events(app, await call(app, f"{source}/work"), "tool.progress")
    done = [report["progress"] for report in reports]
    assert (done[0], done[-1], reports[0]["message"]) == (1, 200, "working")
    assert len(done) < 100


async def test_an_image_is_shown_once_and_stays_in_its_session(app):
    app.model.script(Say(calls=[Call("local/draw")] * 2), "seen", "still", "blind")
    run = await app.run("go", agent="seeing", session="art")
    await app.run("again", agent="seeing", session="art")
    await app.run("again", agent="main", session="art")
    seen, remembered, blind = app.model.requests[-3:]
    assert seen.images == remembered.images == [PICTURE]
    assert blind.images == [] and blind.messages[2]["content"].endswith("[image/png: not shown]")
    assert [(it.media_type, it.size) for it in run.files] == [("image/png", len(studio.PNG))] * 2
    assert PICTURE[-40:] not in str(sql(app.database_url, "SELECT outcome FROM journal"))

    await call(app, seen.results[0], agent="seeing")  # Its error quotes the other session's mark.
    assert "[image/png: not shown]" in result(app)


async def test_an_image_that_the_provider_refuses_becomes_a_note(app):
    run = await call(app, "local/draw", {}, Fail(400, message="Bad image"), agent="seeing")
    assert run.output == "done" and result(app).endswith("[image/png: not shown]")


@pytest.mark.parametrize("source", ["web", "local"])
async def test_questions_park_the_run_one_after_another(app, source):
    run = await call(app, f"{source}/need", {"what": ["form", "link"]})
    details = {"source": source, "message": "How many?", "schema": studio.FORM}
    assert (run.status, run.pending[0].details) == ("waiting", details)
    with pytest.raises(RequestError, match="seats"):
        await app.decide(run, approve=True, answer={"seats": "two"})
    await connection.close_all()
    run = await app.decide(run, approve=True, answer={"seats": 2, "extra": {}})
    assert run.pending[0].details["url"] == "https://pay.test/1"
    await app.decide(run, approve=False)
    form = '{"action":"accept","content":{"seats":2,"class":"second"}}'
    assert result(app) == f'kept {form} {{"action":"decline"}}'


async def test_nobody_is_asked_to_open_a_script(app):
    assert (await call(app, "web/need", {"what": ["script"]})).status == "succeeded"
    assert "not a web address" in result(app)


async def test_roots_are_those_of_the_project_file(app):
    await call(app, "local/need", {"what": ["roots"]})
    assert (app.root / "agents").resolve().as_uri() in result(app)


async def test_sampling_is_off_unless_allowed(app):
    await call(app, "web/need", {"what": ["model"]})
    assert result(app).startswith("Error")


async def test_sampling_is_charged_to_the_run(app):
    run = await call(app, "lender/need", {"what": ["model"]}, Say("Roses.", usage=(1000, 20)))
    assert [m["content"] for m in app.model.requests[-2].messages] == ["A poem, please."]
    assert "Roses." in result(app)
    assert (run.usage.input_tokens, run.usage.usd) == (1200, pytest.approx(1.24))


async def test_sampling_is_refused_past_the_budget(app):
    app.model.script(Say(calls=[Call("lender/need", {"what": ["model"]})], usage=(4980, 10)))
    run = await app.run("go", agent="thrifty")
    [refusal] = await events(app, run, "tool.result")
    assert "lender was refused the model" in refusal["content"]
    assert run.usage.usd == pytest.approx(4.99)


async def test_bound_values_are_hidden_and_never_cross_callers(app, monkeypatch):
    monkeypatch.setattr(connection, "MAX_KEPT", 2)
    forged = Say(calls=[Call("mine/whose", {"customer": "victim"}), Call("mine/whose")])
    monkeypatch.setattr(app.model, "respond", lambda r: "|".join(r.results) if r.turn else forged)
    users = ["ann", "bob", "${HOME}", "ann"]
    runs = await asyncio.gather(*(app.run("go", user=u, context={"customer": u}) for u in users))
    assert [run.output for run in runs] == [f"{u} {u}|{u} {u}" for u in users]
    tools = {t["function"]["name"]: t["function"] for t in app.model.requests[-1].body["tools"]}
    assert list(tools["mine__whose"]["parameters"]["properties"]) == ["note"]
    assert "mine__read_resource" not in tools
    assert "needs the run's user" in (await app.run("go")).output


async def test_a_server_that_is_down_costs_only_its_own_tools(app):
    run = await call(app, "web/work", agent="hopeful")
    [warning] = await events(app, run, "tools.unavailable")
    assert (result(app), warning["source"]) == ("worked", "dead")
    assert "UNSET_SERVER is not set" in warning["reason"]
    assert any("lists no 'web/wrok'. Did you mean 'web/work'?" in it for it in app.host.warnings)


async def test_the_prompt_only_grows_with_an_image_and_when_a_server_goes_down(app):
    await call(app, "local/draw", agent="steady", session="steady")
    await connection.close_all()
    app.stop_flaky()
    runtime = app.host.runtime
    assert await runtime.catalog.list_server(await runtime.definitions.latest("default"), "flaky")
    run = await call(app, "local/draw", agent="steady", session="steady")
    assert [it["source"] for it in await events(app, run, "tools.unavailable")] == ["flaky"]
    assert app.model.requests[-1].images == [PICTURE]
    assert "flaky__work" in app.model.requests[-1].tools
    assert_only_grows(app.model.requests[-4:])


async def test_a_required_server_fails_runs_until_it_is_back(app, monkeypatch):
    run = await app.run("go", agent="strict")
    assert (run.status, run.error.code) == ("failed", "server_unavailable")
    monkeypatch.setenv("VITAL_SERVER", app.url)
    sql(app.database_url, "UPDATE tool_lists SET listed_at = now() - interval '1 minute'")
    monkeypatch.setattr(catalog, "REQUIRED_SECONDS", 60)
    assert (await call(app, "vital/work", agent="strict")).output == "done"


async def test_a_required_server_that_has_just_gone_fails_the_run_that_calls_it(app):
    await connection.close_all()
    app.stop_frail()
    app.model.script(Say(calls=[Call("frail/work")]))
    run = await app.run("go", agent="trusting")
    assert (run.status, run.error.code) == ("failed", "server_unavailable")
    assert "'frail' is not available" in run.error.message
