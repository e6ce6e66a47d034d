import asyncio
import io
import json
import math
from types import SimpleNamespace

import pytest

from stepwell.errors import ModelError, ProjectError
from stepwell.models import embeddings, vectors
from stepwell.models.embeddings import embed, embed_batch
from stepwell.models.vectors import EmbeddingError, embed_in_step
from stepwell.project.config import Model
from stepwell.project.load import load_project
from stepwell_functions import step
from stepwell_functions.aws import embedding
from stepwell_functions.aws.host import AwsHost
from stepwell_infra.local.model import DEFAULT_EMBEDDING_MODEL, LocalModels
from tests.models.embedding_server import embedding_server
from tests.observe import eventually
from tests.project.folders import write

TITAN = "amazon.titan-embed-text-v2:0"
KEY = "sk-very-secret"
RAIN = pytest.approx([2 / math.sqrt(5), 0, 0, 1 / math.sqrt(5)])


class Host:
    async def secret(self, name):
        return KEY if name in ("OPENAI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK") else None


@pytest.fixture
def server():
    with embedding_server() as running:
        running.model = Model(name="openai/small", base_url=f"{running.url}/v1", retries=0)
        region = {"aws_region_name": "us-east-1"}
        running.titan = Model(name=f"bedrock/{TITAN}", base_url=running.url, parameters=region)
        yield running


async def test_vectors_come_in_order_at_length_one_and_in_batches(server):
    model = server.model.model_copy(update={"parameters": {"dimensions": 4}})
    found = await embed(model, ["umbrella", *[""] * 64], Host())
    assert found == [RAIN, *[[0, 0, 0, 1]] * 64]
    last = {"dimensions": 4, "model": "small", "input": [" "]}
    assert server.requests[1:] == [("/v1/embeddings", f"Bearer {KEY}", last)]


@pytest.mark.parametrize(
    "reply",
    [[], {"data": []}, {"data": [{"embedding": "AAAA"}]}, {"data": [{"embedding": [0, 0]}]}],
)
async def test_a_reply_without_vectors_is_an_error(server, reply):
    server.reply = 200, reply
    with pytest.raises(ModelError, match="does not hold a vector"):
        await embed(server.model, ["a"], Host())


async def test_a_refusal_names_the_model_and_hides_the_key(server):
    server.reply = 401, {"error": {"message": f"Bad key {KEY}"}}
    with pytest.raises(ModelError, match=r"openai/small failed: HTTP 401: Bad key \[key\]"):
        await embed(server.model, ["a"], Host())


async def test_a_text_that_always_fails_holds_up_no_other(server):
    texts = ["umbrella", "unembeddable", "umbrella", "crashing", "umbrella"]
    batch = await embed_batch(server.model, texts, Host())
    assert batch.vectors == [RAIN, None, RAIN, None, RAIN]
    assert (batch.refused, batch.failed, batch.code) == ([1], [3], "model_unavailable")


async def test_a_model_that_refuses_every_text_blames_none_of_them(server):
    server.reply = 400, {"error": "There is no such parameter."}
    batch = await embed_batch(server.model, ["a"] * 64, Host())
    assert batch.settled(failures=99) == {} and len(server.requests) == 2


@pytest.mark.parametrize("status, retries", [(429, 0), (503, 10)])
async def test_a_passing_failure_is_waited_out(server, monkeypatch, status, retries):
    monkeypatch.setattr(vectors, "FIRST_BACKOFF", 0.02)
    server.reply, model = (status, {}), server.model.model_copy(update={"retries": retries})
    waiting = asyncio.create_task(embed(model, ["umbrella"], Host()))
    await eventually(lambda: len(server.requests) > 2)
    server.reply = None
    assert await waiting == [RAIN]


async def test_a_lasting_failure_is_not_tried_again(server):
    server.reply = 401, {}
    with pytest.raises(EmbeddingError):
        await embed(server.model.model_copy(update={"retries": 3}), ["a"], Host())
    assert len(server.requests) == 1


async def test_a_model_that_never_answers_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(embeddings, "BATCH_SECONDS", 0.05)
    server.open.clear()
    assert (await embed_batch(server.model, ["a"], Host())).code == "model_timeout"


async def test_titan_gets_a_few_texts_at_once_and_one_in_each_request(server):
    server.open.clear()
    waiting = asyncio.create_task(embed(server.titan, ["umbrella", *["other"] * 5], Host()))
    await eventually(lambda: len(server.requests) == embeddings.CONCURRENT_REQUESTS)
    server.open.set()
    assert await waiting == [RAIN, *[[0, 0, 0, 1]] * 5]
    assert server.requests[0][0].replace("%3A", ":") == f"/model/{TITAN}/invoke"


async def test_a_slow_batch_returns_what_it_has_and_the_rest_follows(server, monkeypatch):
    monkeypatch.setattr(embeddings, "SENDING_SECONDS", 0)
    batch = await embed_batch(server.titan, ["umbrella"] * 6, Host())
    assert (batch.vectors, batch.error) == ([*[RAIN] * 4, None, None], "")
    assert await embed(server.titan, ["umbrella"] * 6, Host()) == [RAIN] * 6


async def test_on_aws_other_functions_ask_step(server, monkeypatch):
    def invoke(FunctionName, Payload):
        context = SimpleNamespace(function_name=FunctionName, aws_request_id="1")
        handling = step.handle(SimpleNamespace(host=Host()), json.loads(Payload), context)
        return {"Payload": io.StringIO(json.dumps(asyncio.run(handling)))}

    monkeypatch.setenv("STEPWELL_STEP", "step")
    monkeypatch.setattr(embedding, "_client", lambda: SimpleNamespace(invoke=invoke))
    assert await embed_in_step(server.model, ["umbrella"], AwsHost()) == [RAIN]
    server.quota = 10
    monkeypatch.setattr(vectors, "RETRY_SECONDS", 0)
    with pytest.raises(EmbeddingError) as refused:
        await embed_in_step(server.titan, ["umbrella"] * 64, AwsHost())
    assert refused.value.code == "model_rate_limited"
    assert [it for it in refused.value.embedded.vectors if it] == [RAIN] * 10
    assert len(server.requests) <= 1 + 10 + embeddings.CONCURRENT_REQUESTS


async def test_step_answers_the_released_functions_as_they_expect(server):
    async def ask(model, texts):
        event = {"embed": texts, "model": model.model_dump(mode="json", exclude_defaults=True)}
        context = SimpleNamespace(function_name="step", aws_request_id="1")
        return await step.handle(SimpleNamespace(host=Host()), event, context)

    assert await ask(server.model, ["umbrella"]) == {"vectors": [RAIN]}
    server.quota = 1
    refused = await ask(server.titan, ["umbrella"] * 8)
    assert refused.keys() == {"error", "code"} and refused["code"] == "model_rate_limited"


def test_the_variable_replaces_the_projects_model(tmp_path, monkeypatch):
    settings = "embedding_model: {name: openai/a, secret: A_KEY}"
    root = write(tmp_path, {"stepwell.yaml": settings, "agents/a.yaml": ""})
    monkeypatch.setenv("STEPWELL_EMBEDDING_MODEL", "openai/b")
    assert load_project(root).config.embedding_model == Model(name="openai/b")


def test_it_can_have_no_fallback(tmp_path):
    settings = "embedding_model: {name: openai/a, fallbacks: [openai/b]}"
    with pytest.raises(ProjectError, match="embedding_model: can have no fallbacks"):
        load_project(write(tmp_path, {"stepwell.yaml": settings, "agents/a.yaml": ""}))


@pytest.mark.interop
async def test_the_local_model_knows_what_is_alike(tmp_path):
    models = LocalModels(tmp_path / "model.log", "embedding_model")
    host, texts = SimpleNamespace(local_embedder=models.url), ["dog", "puppy", "invoice " * 2000]
    try:
        dog, puppy, invoice = await embed(Model(name=DEFAULT_EMBEDDING_MODEL), texts, host)
        with pytest.raises(ModelError, match=r"onnx/model\.onnx.*`embedding_model`"):
            await embed(Model(name=f"local/{tmp_path}"), texts, host)
    finally:
        await models.close()
    assert len(dog) == 384 and math.dist(dog, puppy) < math.dist(dog, invoice)
