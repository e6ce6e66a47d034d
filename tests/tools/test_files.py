"""Files into and out of tools, through whole runs and the HTTP API."""

import base64
import json

import pytest
import pytest_asyncio

from stepwell.client import AsyncClient
from stepwell.testing import Call, Say, harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER
from tests.memory.documents.samples import PNG

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOOLS = '''
from stepwell import File, ToolContext, tool


@tool
def make(names: list[str], hex: str = "00ff", times: int = 1) -> dict:
    """Return files among other values."""
    return {"count": len(names), "made": [File(it, bytes.fromhex(hex) * times) for it in names]}
'''
SEEING = {"name": "openai/any", "images": True, "retries": 0}
AGENTS = {
    "main": {"model": SEEING, "tools": ["make"]},
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def app(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for folder in ("agents", "tools"):
        (project / folder).mkdir()
    for name, agent in AGENTS.items():
        (project / f"agents/{name}.yaml").write_text(json.dumps(agent))
    (project / "tools/all.py").write_text(TOOLS)
    (project / "stepwell.yaml").write_text("default_agent: main")
    async with (
        harness(project) as running,
        serve(running.host, owner_keys=[OWNER]) as url,
        AsyncClient(url, OWNER) as running.client,
    ):
        yield running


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
