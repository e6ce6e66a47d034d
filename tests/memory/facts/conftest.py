"""One host for a module's tests, each in a tenant of its own."""

import json
import re
import uuid
from dataclasses import dataclass, field

import httpx
import pytest
import pytest_asyncio

from stepwell.testing import Call, Say, harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER, bearer, items
from tests.models.embedding_server import embedding_server
from tests.observe import eventually
from tests.project.folders import write

AGENTS = {
    "agents/friend.yaml": "memory: true",
    "agents/team.yaml": "memory: {scope: agent}",
    "agents/brief.yaml": "memory: {expire_days: 2, tools: false}",
    "agents/tidy.yaml": "memory: {extract: false, compress_above: 2}",
    "agents/plain.yaml": "",
}
_BUSY = "SELECT EXISTS (SELECT FROM runs WHERE turn IS NULL) OR EXISTS (SELECT FROM outbox)"


def is_chore(request):
    return "JSON Schema" in request.messages[0]["content"]


@dataclass
class World:
    """Its model takes each sentence for a fact, unless `replies` has another for the question."""

    stepwell: object
    api: httpx.AsyncClient
    tenant: str
    replies: dict = field(default_factory=dict)
    verdicts: dict = field(default_factory=dict)

    @property
    def scope(self):
        return self.stepwell.host.runtime.database.tenant(self.tenant)

    def respond(self, request):
        if not is_chore(request):
            if (call := re.search(r"^/(\w+) (.*)\Z", request.prompt, re.M)) and not request.turn:
                name = "query" if call[1] == "recall" else "fact"
                return Say(calls=[Call(call[1], {name: call[2]})])
            return json.dumps([request.prompt, *request.results])
        if request.prompt in self.replies:
            return self.replies[request.prompt]
        if pairs := re.findall(r'(\d+)\. Old: "(.*)" New: "(.*)"', request.prompt):
            return json.dumps({n: self.verdicts.get((a, b), "compatible") for n, a, b in pairs})
        return json.dumps({"facts": re.findall(r"\bI [^.]+\.", request.prompt)})

    async def say(self, input, user="ann", agent="friend", **fields):
        """A run, once its chores have ended. Its output lists its prompt and its tools' results."""
        run = await self.stepwell.run(input, user=user, agent=agent, tenant=self.tenant, **fields)
        assert run.status == "succeeded", run.error
        await self.settle()
        return run

    async def seen(self, input, **fields):
        return json.loads((await self.say(input, **fields)).output)[-1]

    async def settle(self):
        async def idle():
            return not await self.scope.value(_BUSY)

        await eventually(idle)

    async def add(self, text, **fields):
        reply = await self.api.post(
            "/v1/memories", json={"text": text, **(fields or {"user": "ann"})}
        )
        assert reply.status_code == 201, reply.text
        return reply.json()

    async def held(self, **filters):
        return {it["text"]: it for it in await items(self.api, "/v1/memories/export", **filters)}

    async def active(self, **filters):
        return [it["text"] for it in await items(self.api, "/v1/memories", **filters)]


@pytest.fixture(scope="module")
def embedder():
    with embedding_server() as server:
        yield server


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory, embedder):
    settings = f"embedding_model: {{name: openai/topics, base_url: '{embedder.url}', retries: 0}}"
    project = write(tmp_path_factory.mktemp("project"), AGENTS | {"stepwell.yaml": settings})
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("STEPWELL_EMBEDDING_MODEL")
        patch.setenv("STEPWELL_MODEL", "openai/gpt-4o-mini")
        async with (
            harness(project) as running,
            serve(running.host, owner_keys=[OWNER]) as url,
            httpx.AsyncClient(base_url=url, timeout=60) as api,
        ):
            yield running, api


@pytest_asyncio.fixture(loop_scope="module")
async def world(served, embedder):
    (stepwell, api), tenant = served, uuid.uuid4().hex
    api.headers.update(bearer(OWNER))
    key = await api.post("/v1/keys", json={"tenant": tenant, "role": "admin"})
    api.headers.update(bearer(key.json()["key"]))
    world = World(stepwell, api, tenant)
    stepwell.model.respond, embedder.reply = world.respond, None
    stepwell.model.requests.clear()
    return world
