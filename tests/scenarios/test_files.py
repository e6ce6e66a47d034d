"""A user's file goes to a tool, and the tool's file comes back to the user."""

import io
import random
import struct

import openpyxl

from stepwell import File
from stepwell.testing import Call, Say
from tests.scenarios.following import outcome, until


async def made_by(client, model, tool, file):
    """Have a tool work on a file. Return the tool's result, and its one file with its content."""
    call = Say(calls=[Call(tool, {"name": file.name})])
    model.respond = lambda request: request.results[0] if request.turn else call
    run = await client.runs.start("Go", agent="analyst", attachments=[file])
    status, said = await outcome(client, run)
    assert status == "succeeded", said
    events = await until(client, run, "run.finished")
    reports = [it.data["message"] for it in events if it.type == "tool.progress"]
    assert reports == ([f"Reading {file.name}"] if tool == "sum_workbook" else [])
    files = (await client.runs.get(run["id"]))["files"]
    assert len(files) == 1, said
    return said, files[0], await client.attachments.download(run["id"], files[0]["id"])


async def test_a_tool_sums_a_workbook_and_the_user_downloads_its_chart(client, model):
    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (["Region", "Sales"], ["North", 30], ["South", 12]):
        workbook.active.append(row)
    workbook.save(saved)
    sales = File("sales.xlsx", saved.getvalue())
    said, chart, data = await made_by(client, model, "sum_workbook", sales)
    assert '"total": 42' in said
    assert (chart["name"], chart["media_type"]) == ("total.png", "image/png")
    assert data.startswith(b"\x89PNG") and struct.unpack(">I", data[16:20]) == (42,)


async def test_a_file_over_lambdas_payload_limit_goes_in_and_comes_out(client, model, request):
    is_deployed = request.node.get_closest_marker("rehearsal")
    data = b"\x00" + random.Random(0).randbytes(49_999_999 if is_deployed else 8_000_000)
    _, file, returned = await made_by(client, model, "reverse_file", File("dump.bin", data))
    is_reversed = returned == data[::-1]  # A failed comparison would take minutes to print.
    assert file["size"] == len(data) and is_reversed
