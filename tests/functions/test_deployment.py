"""CloudFormation always gets an answer, since silence would hold a deploy for an hour."""

import json
from unittest.mock import AsyncMock

import pytest

from stepwell.errors import ProjectError
from stepwell.project.sections.triggers import Schedule
from stepwell.service.triggers import schedules
from stepwell.settings import Settings
from stepwell.store.database import Database
from stepwell.store.ownership import DatabaseInUse
from stepwell.testing import Call, Say, harness
from stepwell_functions.aws import deployment
from stepwell_functions.aws.deployment import deploy, logger
from stepwell_functions.aws.host import AwsHost
from stepwell_functions.runtime import Runtime
from stepwell_infra.local.host import local_host
from tests.ledger import LAB

IDS = {"StackId": "stack", "RequestId": "request", "LogicalResourceId": "Definitions"}


@pytest.fixture
def send(aws, monkeypatch):
    """Sends a request to a `migrate` that raises or warns, and gives the answer."""
    monkeypatch.setenv("STEPWELL_DEFAULT_MODEL", "openai/scripted")
    monkeypatch.setenv("STEPWELL_DEFAULT_EMBEDDING_MODEL", "none")

    async def send(request_type, error, **fields):
        async def migrate(_):
            if isinstance(error, str):
                return {"warnings": [error]}
            raise error

        event = IDS | {"RequestType": request_type, "ResponseURL": f"{aws.url}/answer"} | fields
        await deploy(None, event | {"ResourceProperties": {"Phase": "definitions"}}, migrate)
        assert (aws.requests[-1].method, aws.requests[-1].headers["content-type"]) == ("PUT", "")
        return aws.requests[-1].body

    return send


@pytest.mark.parametrize(
    ("error", "reason"),
    [(ProjectError("No such tool."), "No such tool."), (KeyError("x"), "KeyError('x')")],
)
async def test_a_failure_is_reported_with_its_cause(send, error, reason):
    answer = await send("Update", error, PhysicalResourceId="first")
    assert answer == IDS | {"Status": "FAILED", "Reason": reason, "PhysicalResourceId": "first"}


@pytest.mark.parametrize("character", ["a", "é", "🎉", "\x1b"])
async def test_a_long_reason_is_cut_to_fit(send, character):
    answer = await send("Create", ProjectError(character * 5000))
    assert answer["Reason"].startswith(character * 50)
    assert len(json.dumps(answer)) < 3500  # Of 4,096 bytes, with room for real ids.


async def test_a_warning_is_logged(send, monkeypatch):
    logged = []
    monkeypatch.setattr(logger, "warning", logged.append)
    assert (await send("Update", "Mind the gap."))["Status"] == "SUCCESS"
    assert logged == ["Mind the gap."]


async def test_deleting_the_stack_leaves_the_database_alone(send):
    assert (await send("Delete", AssertionError("migrate ran")))["Status"] == "SUCCESS"


async def test_an_answer_that_was_lost_is_sent_again(aws, send):
    aws.hang_up()
    await send("Create", ProjectError("No such tool."))
    assert [request.body["Status"] for request in aws.requests] == ["FAILED", "FAILED"]


async def test_a_database_has_one_host_and_a_new_stack_takes_up_what_the_last_left(
    aws, send, monkeypatch, ledger, tmp_path
):
    monkeypatch.setattr(deployment, "keep_login", AsyncMock())
    for name in ("UPKEEP_QUEUE_URL", "SCHEDULE_GROUP", "SCHEDULER_ROLE", "REQUEST_QUEUE_ARN"):
        monkeypatch.setenv(f"STEPWELL_{name}", f"{aws.url}/{name}")
    aws.secrets |= {"first-key": "one-long-key", "second-key": "another-long-key"}

    async def refusal(request_type, phase="schema", name="shop-dev", key="first-key"):
        monkeypatch.setenv("STEPWELL_DEPLOYMENT", name)
        monkeypatch.setenv("STEPWELL_TOKEN_KEY_SECRET", key)
        event = IDS | {
            "StackId": f"arn:aws:cloudformation:us-east-1:123456789012:stack/{name}/id",
            "RequestType": request_type,
            "ResponseURL": f"{aws.url}/answer",
            "ResourceProperties": {"Phase": phase},
        }
        database = Database(AsyncMock(return_value=lab.database_url), Settings())
        runtime = Runtime(database, AwsHost(), Settings(), LAB)
        await deploy(runtime, event, AsyncMock(return_value={"warnings": []}))
        return aws.requests[-1].body["Reason"]

    async with harness(LAB) as lab:
        lab.model.script(Say(calls=[Call("wire", {"amount": 1})]))
        waiting = await lab.run("go", agent="worker", context=ledger.context)
        await schedules.put(
            lab.host.runtime, "acme", "daily", Schedule(cron="0 9 * * *", input="x")
        )
        assert "Another Stepwell is using this database" in await refusal("Create")
        await lab.host.close()

        assert await refusal("Create") == await refusal("Update") == ""
        assert "belongs to the deployment shop-dev" in await refusal("Create", name="shop-prod")
        assert await refusal("Delete", name="shop-prod") == ""

        assert await refusal("Delete") == ""
        assert "token_key_secret to first-key" in await refusal("Create", key="second-key")
        assert await refusal("Create", name="shop-prod") == ""
        aws.requests.clear()
        assert await refusal("Create", "definitions", name="shop-prod") == ""
        sent = [
            json.loads(it.body["MessageBody"]) for it in aws.requests if "MessageBody" in it.body
        ]
        assert {"job": "expire", "tenant": "default", "run": waiting.id} in sent
        [timer] = [it.body["Target"] for it in aws.requests if "Target" in it.body]
        assert json.loads(timer["Input"])["schedule"] == "daily"

        monkeypatch.delenv("STEPWELL_TOKEN_KEY_SECRET")
        with pytest.raises(DatabaseInUse, match="deployment shop-prod"):
            async with local_host(LAB, data=tmp_path / "data", database_url=lab.database_url):
                pass
