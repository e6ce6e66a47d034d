"""`Unavailable` lets a call be made again, so it must mean that the tool surely did not run."""

import json
import socket

import pytest

from stepwell.errors import ToolError, Unavailable
from stepwell.files import File
from stepwell.host import ToolboxLost
from stepwell.tools.spec import ToolResult
from stepwell_functions import toolbox_actions
from stepwell_functions.aws.host import AwsHost


@pytest.fixture
def invoke(aws, monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOLBOX", "toolbox")
    return lambda: AwsHost().toolbox({"action": "call"}, 5)


async def test_the_toolbox_is_told_its_timeout(aws, invoke):
    aws.reply({"result": "done"})
    assert await invoke() == {"result": "done"}
    assert [request.body for request in aws.requests] == [{"action": "call", "timeout": 5}]


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [
        (429, "TooManyRequestsException", Unavailable),
        (409, "ResourceConflictException", Unavailable),
        (502, "ResourceNotReadyException", Unavailable),
        (502, "ENILimitReachedException", Unavailable),
        (502, "EC2ThrottledException", Unavailable),
        (413, "RequestTooLargeException", ToolError),
        (500, "ServiceException", ToolboxLost),
        (503, "ServiceUnavailable", ToolboxLost),
    ],
)
async def test_a_refusal_is_sorted_and_never_retried(aws, invoke, status, code, error):
    aws.refuse(status, code)
    with pytest.raises(error):
        await invoke()
    assert len(aws.requests) == 1


async def test_a_dropped_connection_is_lost_and_never_retried(aws, invoke):
    aws.hang_up()
    with pytest.raises(ToolboxLost):
        await invoke()
    assert len(aws.requests) == 1


async def test_half_a_reply_is_lost(aws, invoke):
    aws.reply({"result": "done"}, content_length=1000)
    with pytest.raises(ToolboxLost):
        await invoke()


async def test_a_crash_is_lost(aws, invoke):
    aws.reply({"errorType": "Runtime.ExitError"}, x_amz_function_error="Unhandled")
    with pytest.raises(ToolboxLost, match=r"Runtime\.ExitError"):
        await invoke()


async def test_a_connection_that_never_opened_is_unavailable(invoke, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(Unavailable):
            await invoke()


@pytest.mark.parametrize("character", ["a", "🎉", '"'])
def test_a_result_is_cut_to_what_lambda_can_return(character):
    reply = toolbox_actions._reply({"timeout": 5}, ToolResult(character * 7_000_000))
    assert 5_000_000 < len(json.dumps(reply)) < 6 * 2**20
    assert reply["result"]["content"].endswith("a result may be 6 MB at most.]")


def test_a_reply_with_large_files_is_stored_or_else_says_that_the_tool_ran(tmp_path):
    result = ToolResult("Drawn.", files=(File("a.bin", bytes(5_000_000)),))
    event = {"timeout": 5, "reply_url": (tmp_path / "reply").as_uri()}
    reply = toolbox_actions._reply(event, result)
    assert toolbox_actions._within_lambdas_limit(event, reply) == {"is_stored": True}
    stored = json.loads((tmp_path / "reply").read_bytes())
    assert ToolResult.from_json(stored["result"]) == result
    event["reply_url"] = (tmp_path / "missing/reply").as_uri()
    failed = ToolResult.from_json(toolbox_actions._within_lambdas_limit(event, reply)["result"])
    assert failed.is_error and failed.content.startswith("The tool ran")
    assert failed.content.endswith("Drawn.")
