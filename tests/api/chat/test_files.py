import base64
import json

import httpx
import openai

from stepwell.testing import harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER, bearer

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
IMAGE = f"data:image/png;base64,{PNG}"
NOTE = base64.b64encode(b"the code is 71").decode()


async def test_files_reach_the_model_by_either_protocol(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/seer.yaml").write_text("model: {name: openai/scripted, images: true}")
    async with (
        harness(tmp_path) as stepwell,
        serve(stepwell.host, owner_keys=[OWNER]) as url,
        openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=OWNER) as client,
        httpx.AsyncClient(base_url=url, headers=bearer(OWNER), timeout=30) as api,
    ):
        stepwell.model.script("71", "71")
        earlier = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}]}
        file = {"type": "file", "file": {"filename": "a.txt", "file_data": NOTE}}
        await client.chat.completions.create(
            model="seer", messages=[earlier, {"role": "user", "content": [file]}]
        )
        parts = [
            {"type": kind, "source": {"type": "data", "value": data, "mimeType": media_type}}
            for kind, data, media_type in [
                ("image", PNG, "image/png"),
                ("document", NOTE, "text/plain"),
            ]
        ]
        messages = [{"id": "1", "role": "user", "content": parts}]
        await api.post("/v1/ag-ui", json={"threadId": "t", "runId": "r", "messages": messages})
        sent = [json.dumps(request.body) for request in stepwell.model.requests]
    assert [(IMAGE in it, "the code is 71" in it) for it in sent] == [(True, True)] * 2
