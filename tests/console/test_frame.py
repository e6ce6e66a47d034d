"""Signing in, finding one's way, and what the console does when the API is not at its best."""

import asyncio
import re

import pytest
from fastapi import FastAPI
from playwright.async_api import expect

from stepwell.testing import Call, Say
from stepwell_infra.local import server
from tests.api.wire import OWNER, items, run
from tests.console.browsing import IN_A_BROWSER, module, sign_in, watched

pytestmark = IN_A_BROWSER

AGENT = "model: openai/scripted\ntools: [calculator]\napprove: [calculator]\n"
FOLLOW = "({ follow }, run) => Array.fromAsync(follow(run), (event) => event.id)"
IN_PLACE_OF_TEXT = """({ parseJson }, dom) => {
    return dom.h("p", parseJson('{"class": "frame", "onclick": "x"}')).outerHTML;
}"""


@pytest.fixture(scope="module")
def project_files():
    return {"agents/support.yaml": AGENT}


def heading(page, name):
    return expect(page.get_by_role("heading", name=name, exact=True, level=1))


def menu(page):
    return page.get_by_role("navigation", name="Pages")


async def open_every_page(page):
    """Returns their names."""
    await menu(page).wait_for()
    names = await menu(page).get_by_role("link").all_inner_texts()
    for name in names:
        await menu(page).get_by_role("link", name=name).click()
        main = page.get_by_role("main", name=name)
        await expect(main.locator("h1")).to_be_attached()
        await expect(main.locator(".loading")).to_have_count(0)
        assert await main.get_by_role("alert").all_inner_texts() == [], name
    return names


async def test_signing_in_and_out(stranger, key):
    page, secret = stranger, stranger.get_by_label("API key or token")
    await page.goto("/#/runs")
    for wrong, words in [("“pasted”", "only ASCII"), ("no-such-key", "key")]:
        await secret.fill(wrong)
        await secret.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text(words)
        await expect(page.locator("[aria-busy]")).to_have_count(0)
    await secret.fill(f" Bearer {key} ")
    await secret.press("Enter")
    await heading(page, "Runs").to_be_visible()
    assert await page.evaluate("localStorage.length") == 0
    await page.reload()
    await page.get_by_role("button", name="Sign out").click()
    await heading(page, "Sign in").to_be_visible()
    assert await page.evaluate("sessionStorage.length") == 0


async def test_a_link_signs_in_until_its_key_is_revoked(stranger, key, api, url):
    await stranger.goto(f"/#/?key={key}")
    await expect(stranger).to_have_url(re.compile(f"^{url}/#/chat"))
    await stranger.reload()
    await expect(menu(stranger)).to_be_visible()
    [made] = await items(api, "/v1/keys")
    (await api.delete(f"/v1/keys/{made['id']}")).raise_for_status()
    await stranger.evaluate("location.hash = '#/runs'")
    await expect(stranger.get_by_text("no longer accepted")).to_be_visible()
    assert await stranger.evaluate("localStorage.length") == 0


async def test_every_page_opens_on_an_empty_project(page):
    await page.goto("/")
    assert {"Chat", "Keys", "Overview"} <= set(await open_every_page(page))


async def test_a_viewer_is_offered_only_what_opens(stranger, new_key):
    await sign_in(stranger, await new_key("viewer"))
    await stranger.goto("/#/keys")
    await expect(stranger.get_by_role("alert")).to_contain_text("It needs the role admin.")
    assert not {"Chat", "Keys"} & set(await open_every_page(stranger))


async def test_an_end_user_is_offered_only_their_own(stranger, new_key):
    await sign_in(stranger, await new_key("member", user="ann"))
    await stranger.goto("/")
    assert await open_every_page(stranger) == ["Chat", "Inbox", "Runs", "Memory", "API reference"]


async def test_under_a_stage_with_no_last_slash(stepwell, browser, monkeypatch):
    app, gateway = server.local_app(stepwell.host, [OWNER]), FastAPI(redirect_slashes=False)
    gateway.state.services = app.state.services
    gateway.mount("/api", app)

    async def as_api_gateway_does(scope, receive, send):
        bare = scope.get("path") == "/api"
        await gateway({**scope, "path": "/api/"} if bare else scope, receive, send)

    config = server._config(as_api_gateway_does)
    monkeypatch.setattr(server, "local_app", lambda *_: app)
    monkeypatch.setattr(server, "_config", lambda _: config)
    monkeypatch.setattr(stepwell.host, "url", stepwell.host.url)  # Serving again replaces it.
    async with server.serve(stepwell.host) as url, watched(browser, f"{url}/api") as (page, faults):
        await page.goto(f"{url}/api/docs")
        await page.get_by_role("searchbox").fill("post /v1/tokens")
        await page.get_by_text("/v1/tokens", exact=True).click()
        await expect(page.get_by_text(f'curl -X POST "{url}/api/v1/tokens"')).to_be_visible()
        await page.goto(f"{url}/api#/?key={OWNER}")
        await menu(page).get_by_role("link", name="Runs").click()
        await heading(page, "Runs").to_be_visible()
        await expect(page).to_have_url(f"{url}/api/#/runs")
        assert not faults


async def test_by_keyboard_and_on_a_phone(page):
    await page.goto("/#/reference")
    await heading(page, "API reference").to_be_visible()
    await page.keyboard.press("Tab")
    await expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("main", name="API reference")).to_be_focused()
    await page.set_viewport_size({"width": 390, "height": 844})
    await expect(menu(page)).to_be_hidden()
    await page.get_by_role("button", name="Menu").press("Enter")
    await page.get_by_role("button", name="light and dark").press("Enter")
    await menu(page).get_by_role("link", name="Runs").press("Enter")
    await expect(page.get_by_role("main", name="Runs")).to_be_focused()
    await expect(page).to_have_title(re.compile("^Runs"))
    await page.reload()
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")


async def test_it_waits_for_a_paused_database_and_counts_the_inbox(page, api, model):
    model.script(Say(calls=[Call("calculator", {"expression": "1+1"})]))
    await run(api)
    awake = asyncio.Event()

    async def paused(route):
        if awake.is_set():
            return await route.continue_()
        problem = {"code": "database_unavailable", "detail": "It is resuming."}
        return await route.fulfill(status=503, json=problem, headers={"Retry-After": "1"})

    await page.route("**/v1/me", paused)
    await page.goto("/#/reference")
    await expect(page.get_by_text("waking up")).to_be_visible()
    awake.set()
    await expect(menu(page).get_by_role("link", name="Inbox 1 waiting")).to_be_visible()
    await expect(page.get_by_text("waking up")).to_be_hidden()


async def test_an_owner_changes_tenant(stranger):
    await sign_in(stranger, OWNER)
    await stranger.goto("/#/reference")
    await stranger.get_by_title("Change tenant").click()
    await stranger.get_by_role("textbox", name="Tenant").fill("acme")
    await stranger.keyboard.press("Enter")
    await expect(stranger.get_by_title("Change tenant")).to_contain_text("acme")


async def test_a_stream_that_is_cut_gives_each_event_once(page, api, model):
    model.script(Say("one two\N{LINE SEPARATOR}three", chunks=3))
    id = (await run(api))["id"]
    whole = (await api.get(f"/v1/runs/{id}/events")).text
    cut = whole[: whole.index("event: run.finished") + 10]
    await page.route("**/events", lambda route: route.fulfill(body=cut), times=1)
    await page.goto("/#/nowhere")
    await heading(page, "Not found").to_be_visible()
    ids = await (await module(page, "core/events.js")).evaluate(FOLLOW, id)
    assert ids == [int(found) for found in re.findall(r"^id: (\d+)", whole, re.MULTILINE)]


async def test_a_server_that_is_away_is_waited_for(page, api, model):
    model.script("Back again.")
    id = (await run(api))["id"]
    back = asyncio.Event()
    await page.route("**/events", lambda it: it.continue_() if back.is_set() else it.abort())
    await page.goto(f"/#/runs/{id}")
    await expect(page.get_by_text("carries on when it is back")).to_be_visible()
    back.set()
    await expect(page.get_by_text("carries on when it is back")).to_be_hidden()


async def test_data_becomes_neither_attributes_nor_another_route(page):
    await page.goto("/#/runs/..")
    await expect(page.get_by_role("alert")).to_contain_text('is named ".."')
    api, dom = await module(page, "core/api.js"), await module(page, "core/dom.js")
    assert await api.evaluate(IN_PLACE_OF_TEXT, dom) == '<p>{"class":"frame","onclick":"x"}</p>'
