import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from stepwell.testing import ScriptedModel, harness
from stepwell.testing.database import fresh_database
from tests.api.wire import bearer
from tests.cli.conftest import KEY, new_shell
from tests.triggers.messages import deliver, runs, sqs

ROOT = Path(__file__).parents[2]
INPUTS = {
    "eventbridge": ['Event from shop.orders: Order Delayed\n\n{"order_id": "A1001"}'],
    "queue-fifo": ["Where is order A1001?", "And order A1002?"],
    "queue-request": ["Where is order A1001?"],
    "queue-text": ["Where is order A1002?"],
    "s3": ["S3 event ObjectCreated:Put: s3://shop-uploads/returns/order A1001.pdf"],
    "schedule-tick": ["Today is 2030-01-31. Where is order A1001?"],
    "sns": ["Late delivery\n\nWhere is order A1001?"],
}


async def test_every_sample_event_works_on_the_starter(tmp_path):
    starter = shutil.copytree(ROOT / "infra/stepwell_infra/starter", tmp_path / "starter")
    samples = {file.stem: json.loads(file.read_bytes()) for file in ROOT.glob("events/*.json")}
    assert samples.keys() == INPUTS.keys()
    async with harness(starter) as app:
        app.model.respond = lambda request: "done"
        for name in INPUTS:
            assert await deliver(app, *samples[name]["Records"]) == []
        assert runs(app, "input") == [text for texts in INPUTS.values() for text in texts]
        for run in runs(app, "id"):
            assert (await app.relay.wait("default", run)).output == "done"


@pytest.fixture
async def database_url():
    async with fresh_database() as url:
        yield url


@pytest.mark.interop
def test_invoke_follows_its_runs_alone_or_beside_dev_which_fires_schedules(database_url):
    with ScriptedModel() as model, new_shell() as shell:
        shell.env["STEPWELL_DATABASE_URL"] = database_url
        shell.init(model)
        model.script("first", "second", "third", "fourth")
        done = shell.run("invoke", "trigger", str(ROOT / "events/queue-fifo.json"))
        assert (done.returncode, done.stdout) == (0, '{"batchItemFailures": []}\nfirst\nsecond\n')

        dev = shell.dev(STEPWELL_API_KEY=KEY)
        batch = {"Records": [sqs({"input": "x", "agent": "nobody"}, "bad"), sqs("good")]}
        (shell.folder / "tools/batch.json").write_text(json.dumps(batch), "utf-8-sig")
        done = shell.run("invoke", "trigger", "batch.json", cwd="tools")
        assert done.returncode == 1 and done.stdout.endswith('"bad"}]}\nthird\n')
        assert "Message bad: agent: there is no 'nobody'" in done.stderr
        done = shell.run("invoke", "triger", "tools/batch.json")
        assert done.returncode == 2 and "Did you mean 'trigger'" in done.stderr

        soon = {"at": (datetime.now(UTC) + timedelta(seconds=2)).isoformat(), "input": "x"}
        httpx.put(f"{dev.url}/v1/schedules/s", headers=bearer(KEY), json=soon).raise_for_status()
        dev.expect(r"(?s)succeeded.*succeeded")
        model.verify()
