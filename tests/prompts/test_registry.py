import httpx
import pytest
import pytest_asyncio

from stepwell.project.prompts import registry
from stepwell.project.prompts.prompt import Prompt
from stepwell.testing import Call, Say, harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER, bearer, items, problem, run

pytestmark = pytest.mark.asyncio(loop_scope="module")

FILES = {
    "agents/support.yaml": """
        model: openai/scripted
        prompt: {name: support, variables: {shop: Acme}, reveal: [user, context.plan]}
    """,
    "agents/plain.yaml": """
        model: openai/scripted
        instructions: Say {{ user }}.
        tools: [calculator]
        approve: [calculator]
    """,
    "prompts/support.md": "{{ shop }} helps {{ user }} with {{ context }}.",
}
URL = "/v1/prompts/support"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stepwell(project):
    async with harness(project) as running:
        running.model.respond = lambda request: request.messages[0]["content"]
        yield running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def owner(stepwell):
    async with (
        serve(stepwell.host, owner_keys=[OWNER]) as url,
        httpx.AsyncClient(base_url=url, headers=bearer(OWNER), timeout=60) as client,
    ):
        yield client


@pytest_asyncio.fixture(loop_scope="module")
async def api(owner, request):
    key = await owner.post("/v1/keys", json={"tenant": request.node.name, "role": "admin"})
    headers = bearer(key.json()["key"])
    async with httpx.AsyncClient(base_url=owner.base_url, headers=headers, timeout=60) as client:
        yield client


async def said(api, **fields):
    """The instructions that the model got, and where they came from."""
    done = await run(api, agent="support", user="ann", **fields)
    [(id, used)] = done["prompts"].items()
    return done["output"], id, used["origin"], used["version"]


async def test_instructions_show_only_what_is_revealed_and_only_as_data(api):
    done = await run(api, agent="support", user="{{ shop }}", context={"plan": "pro", "card": 7})
    assert done["output"] == 'Acme helps {{ shop }} with {"plan": "pro"}.'
    plain = await run(api, agent="plain", user="ann")
    assert (plain["output"], plain["prompts"]) == ("Say {{ user }}.", {})


async def test_override_deploy_roll_back_and_remove(api, owner, stepwell, project):
    for template in ("One {{ shop }}", "Two", "Two"):
        await api.put(URL, json={"template": template})
    (project / "prompts/support.md").write_text(FILES["prompts/support.md"] + "\n")
    await stepwell.host.reload()
    assert await said(api) == ("Two", "support", "tenant", 2)
    assert await said(owner) == ("Acme helps ann with {}.", "support", "project", 2)

    await api.post(f"{URL}/rollback", json={"version": 1})
    assert await said(api) == ("One Acme", "support", "tenant", 3)
    await api.put(f"{URL}?strategy=react", json={"template": "React"})
    assert await said(api) == ("React", "strategies/react/support", "tenant", 1)
    assert (await api.get(f"{URL}?agent=support")).json()["template"] == "React"

    await api.delete(f"{URL}?strategy=react")
    await api.delete(URL)
    assert (await said(api))[2:] == ("project", 2)
    problem(await api.delete(URL), 404, "prompt_not_found")
    problem(await api.post(f"{URL}/rollback", json={"version": 4}), 404, "prompt_not_found")
    history = [f"{it['origin'][0]}{it['version']}" for it in await items(api, f"{URL}/versions")]
    assert history == ["t4", "t3", "p2", "t2", "t1", "p1"]


async def test_a_draft_is_tried_and_then_promoted(api):
    for _ in range(2):
        draft = (await api.put(URL, json={"template": "Draft", "draft": True})).json()
    assert (draft["version"], draft["draft"]) == (1, True)
    assert await said(api, prompts={"support": 1}) == ("Draft", "support", "tenant", 1)
    assert (await said(api))[2] == "project"

    body = {"input": "hi", "agent": "support", "prompts": {"support": 9}}
    problem(await api.post("/v1/runs", json=body), 404, "prompt_not_found")
    member = bearer((await api.post("/v1/keys", json={"role": "member"})).json()["key"])
    problem(await api.post("/v1/runs", json=body, headers=member), 403, "forbidden")

    await api.post(f"{URL}/rollback", json={"version": 1})
    assert await said(api) == ("Draft", "support", "tenant", 2)


async def test_a_run_keeps_its_wording_over_a_release_and_an_override(stepwell, api, monkeypatch):
    stepwell.model.script(" ", Say(calls=[Call("calculator", {"expression": "1"})]), " ", "Done.")
    waiting = await run(api, agent="plain")
    release = (*registry.built_in(), Prompt("builtin/repair", "New wording", "builtin"))
    monkeypatch.setattr(registry, "built_in", lambda: release)
    await stepwell.host.reload()
    assert (await api.get("/v1/prompts/repair")).json()["template"] == "New wording"
    await api.put("/v1/prompts/repair", json={"template": "Own wording"})

    done = await stepwell.decide(
        await stepwell.relay.wait(waiting["tenant"], waiting["id"]), approve=True
    )
    assert done.output == "Done."
    assert (
        stepwell.model.requests[-1].prompt == "That reply can't be used: it was empty. Reply again."
    )
    used = (await api.get(f"/v1/runs/{done.id}")).json()["prompts"]
    assert used == {"builtin/repair": {"origin": "builtin", "version": 1}}


async def test_a_note_of_the_platforms_is_overridden_and_recorded(api, stepwell):
    await api.put("/v1/prompts/output_schema?agent=plain", json={"template": "As {{ schema }}"})
    stepwell.model.script('{"a": 1}')
    done = await run(api, agent="plain", output_schema={"type": "object"})
    assert stepwell.model.requests[-1].messages[0]["content"].endswith('\n\nAs {"type": "object"}')
    assert list(done["prompts"]) == ["agents/plain/output_schema"]


async def test_bad_templates_are_refused_or_fail_their_own_run(api, owner):
    for url, template, detail in [
        ("/v1/prompts/repair", "\n{{ user }}", "repair, line 2: it is given no variable 'user'."),
        (URL, "{% if %}", "support, line 1: Expected an expression"),
        (f"{URL}?agent=a/b", "Hi", "agents/a/b/support: no agent is named 'a/b'."),
    ]:
        reply = await api.put(url, json={"template": template})
        assert problem(reply, 422, "invalid_prompt").startswith(detail)
    for url in (f"{URL}/versions?agent=%00", f"{URL}?agent=a&strategy=b", "/v1/prompts/a.md"):
        assert (await api.get(url)).status_code in (400, 422)
    assert "'repair'" in problem(await api.get("/v1/prompts/repiar"), 404, "prompt_not_found")
    for query, meant in [("agent=suport", "'support'"), ("strategy=raect", "'react'")]:
        assert meant in problem(await api.get(f"{URL}?{query}"), 404, "prompt_not_found")
    problem(await api.post(f"{URL}/rollback", json={"version": 10**30}), 404, "prompt_not_found")

    await api.put(URL, json={"template": "{{ shop * 9999999999 }}"})
    error = (await run(api, agent="support"))["error"]
    assert error["code"] == "prompt_failed"
    assert error["message"].startswith(
        "The prompt support (tenant, version 1), line 1: it does too"
    )
    assert (await run(owner, agent="support"))["status"] == "succeeded"


async def test_a_preview_stores_nothing(api):
    variables = {"shop": "A", "user": "b", "context": 1}
    live = await api.post(f"{URL}/preview", json={"variables": variables})
    tried = await api.post(
        f"{URL}/preview", json={"variables": variables, "template": "{{ shop }}"}
    )
    assert (live.json(), tried.json()) == ({"text": "A helps b with 1."}, {"text": "A"})
    assert "'shop' is undefined" in problem(
        await api.post(f"{URL}/preview", json={}), 422, "invalid_prompt"
    )
    assert {it["origin"] for it in await items(api, "/v1/prompts")} == {"builtin", "project"}


async def warnings(stepwell):
    await stepwell.host.reload()
    return stepwell.host.warnings


async def test_a_deploy_warns_of_a_tenants_prompt_that_it_breaks(api, stepwell, project):
    await api.put(URL, json={"template": "Hello\n{{ context }}"})
    assert await warnings(stepwell) == []
    agent = FILES["agents/support.yaml"].replace(", context.plan", "")
    (project / "agents/support.yaml").write_text(agent)
    (project / "prompts/support.md").write_text("{{ shop }}")
    [warning] = await warnings(stepwell)
    assert "it_breaks's prompt support, line 2: it is given no variable 'context'." in warning
    await api.delete(URL)
    assert await warnings(stepwell) == []
