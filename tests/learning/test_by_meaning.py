"""With an embedding model, `auto` learns from tasks that share no word with the one at hand."""

import json

from stepwell.service.learning.feedback import NewFeedback, give
from stepwell.testing import harness
from tests.learning.conftest import PROJECT
from tests.models.embedding_server import embedding_server
from tests.observe import eventually, sql
from tests.project.folders import write

UNEMBEDDED = "SELECT id FROM passages EXCEPT SELECT passage FROM passage_vectors WHERE model <> ''"


async def favourite(lab, task):
    events = await lab.events(await lab.run(task, agent="learner", evaluation=True))
    [figures] = [it.data["candidates"] for it in events if it.type == "strategy.chosen"]
    return max(figures, key=lambda name: figures[name]["quality"])


async def test_what_suited_a_topic_is_preferred_for_it_in_other_words(tmp_path, monkeypatch):
    monkeypatch.delenv("STEPWELL_EMBEDDING_MODEL", raising=False)
    with embedding_server() as server:
        embedder = {"name": "openai/topics", "base_url": server.url}
        settings = json.dumps({"model": "openai/any", "embedding_model": embedder})
        async with harness(write(tmp_path, PROJECT | {"stepwell.yaml": settings})) as lab:
            runtime = lab.host.runtime
            for task, better in (("forecast", "quick"), ("parcel", "careful")):
                for name in ("quick", "careful"):
                    run = await lab.run(task, agent="learner", strategy=name)
                    rating = NewFeedback(score=float(name == better))
                    await give(runtime, runtime.database.tenant(run.tenant), run.id, rating)
            await eventually(lambda: not sql(lab.database_url, UNEMBEDDED))

            assert await favourite(lab, "umbrella") == "quick"
            assert await favourite(lab, "delivery") == "careful"
            assert await favourite(lab, "unembeddable parcel") == "careful", "words still count"
