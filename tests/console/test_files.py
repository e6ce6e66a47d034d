"""Files going in and coming out, in Chromium."""

import io
import threading

import openpyxl
import pytest
from playwright.async_api import expect

from stepwell.testing import Say
from tests.console.browsing import IN_A_BROWSER, button
from tests.console.test_chat import ended, say
from tests.making import CHART, REPORT, TABLE, TOOLS, blob

pytestmark = IN_A_BROWSER


@pytest.fixture(scope="module")
def project_files():
    return {
        "agents/analyst.yaml": "model: openai/scripted\ntools: [report, blob]",
        "agents/talker.yaml": "model: openai/scripted",
        "tools/making.py": TOOLS,
    }


async def attach(page, path, data):
    path.write_bytes(data)
    await page.locator("input[type=file]").set_input_files(path)


async def downloaded(page, name):
    async with page.expect_download() as started:
        await page.get_by_title(f"Download {name}").click()
    download = await started.value
    assert download.suggested_filename == name
    return (await download.path()).read_bytes()


async def check_report(page):
    await expect(page.get_by_alt_text("chart.png")).to_have_js_property("naturalWidth", 420)
    assert (await page.get_by_title("Download totals.csv").bounding_box())["height"] < 40
    assert await downloaded(page, "chart.png") == CHART
    assert await downloaded(page, "totals.csv") == TABLE


async def test_a_workbook_goes_in_and_a_chart_comes_out(page, model, api, tmp_path):
    workbook, data, hold = openpyxl.Workbook(), io.BytesIO(), threading.Event()
    for row in [("month", "total"), ("March", 7341)]:
        workbook.active.append(row)
    workbook.save(data)
    model.script(REPORT, Say("Here is the chart.", chunks=2, hold=hold))
    await page.goto("/#/chat?agent=analyst")
    await attach(page, tmp_path / "sales.xlsx", data.getvalue())
    await say(page, "Chart it.")
    try:
        await check_report(page)  # The run has not ended yet.
    finally:
        hold.set()
    await ended(page)
    assert "7341" in model.requests[-1].text

    await page.reload()
    await check_report(page)
    [run] = (await api.get("/v1/runs")).json()["items"]
    await page.goto(f"/#/runs/{run['id']}")
    await expect(page.get_by_role("heading", name="Files")).to_be_visible()
    await check_report(page)
    assert await downloaded(page, "sales.xlsx") == data.getvalue()


async def test_the_tools_form_shows_a_calls_files(page):
    await page.goto("/#/tools/report")
    await button(page, "Call").click()
    await check_report(page)


async def test_an_unreadable_file_is_marked_at_once_and_large_files_pass(page, model, tmp_path):
    size = 25_000_000
    await page.goto("/#/chat?agent=talker")
    await attach(page, tmp_path / "scan.dcm", b"\xfe" * size)
    await expect(page.get_by_role("alert")).to_contain_text("The agent talker can't read scan.dcm")

    model.script(blob("big.bin", size), "Done.")
    await page.get_by_label("Agent", exact=True).select_option("analyst")
    await expect(page.get_by_role("alert")).to_have_count(0)
    await say(page, "Convert it.")
    await ended(page)
    assert (await downloaded(page, "big.bin")).count(b"\xff") == size
