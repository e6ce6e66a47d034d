"""The toolbox's handler as Lambda runs it, in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from tests.project.folders import write

TOOL = """
import os
from stepwell import startup

at_import = os.environ.get("SHOP_KEY")
at_startup = []

@startup
def connect():
    at_startup.append(os.environ["SHOP_KEY"])

def show() -> dict:
    from mcp.client.stdio import get_default_environment
    from pathlib import Path
    from stepwell.project.config import McpServer
    from stepwell.tools.mcp.process import command_for

    own = command_for(McpServer(command="python"), Path.cwd(), Path.cwd())[1]
    names = "OLD", "PLAIN", "AWS_PROFILE", "SHELL"
    return {
        "key": os.environ["SHOP_KEY"],
        "ends": [it[-1] for it in [at_import, *at_startup]],
        "others": [os.environ.get(name) for name in names],
        "server_has_key": "SHOP_KEY" in get_default_environment() | own,
    }
"""
WORKER = """
import json, sys
from stepwell_functions import toolbox
from stepwell_functions.aws import secrets

secrets.FRESH_SECONDS = -1
for line in sys.stdin:
    print("reply", json.dumps(toolbox.handler(json.loads(line), None)), flush=True)
"""
CALL = {
    "action": "call",
    "tool": "show",
    "tool_code": "shop:show",
    "arguments": {},
    "caller": {"tenant": "default", "run": "run"},
    "timeout": 120,
}


@contextmanager
def worker(root):
    env = {name: value for name, value in os.environ.items() if name != "SHELL"} | {
        "AWS_LAMBDA_FUNCTION_NAME": "toolbox",
        "STEPWELL_PROJECT": str(root),
        "STEPWELL_SECRETS": "project",
        "PLAIN": "set",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WORKER], env=env, text=True, **pipes) as process:

        def call():
            print(json.dumps(CALL), file=process.stdin, flush=True)
            line = next(line for line in process.stdout if line.startswith("reply "))
            reply = json.loads(line.removeprefix("reply "))
            return json.loads(reply["result"]["content"]) if "result" in reply else reply

        yield call


def test_secrets_are_in_the_environment_before_the_projects_code_and_follow_changes(
    aws, tmp_path, monkeypatch
):
    def refuse(request):
        return 400, {"__type": "AccessDeniedException", "message": "No."}, {}

    ignored = dict.fromkeys(["PLAIN", "AWS_PROFILE", "SHELL"], "ignored") | {"NUMBER": None}
    aws.secrets["project"] = json.dumps({"SHOP_KEY": "sk-shop-0001", "OLD": "old", **ignored})
    with worker(write(tmp_path, {"shop.py": TOOL})) as call:
        with monkeypatch.context() as outage:
            outage.setattr(aws, "answer", refuse)
            assert "could not read its secrets" in call()["load_failure"]
        first = {
            "key": "[secret]",
            "ends": ["1", "1"],
            "others": ["old", "set", None, None],
            "server_has_key": False,
        }
        assert call() == call() == first
        aws.secrets["project"] = json.dumps({"SHOP_KEY": "sk-shop-0002"})
        changed = first | {"ends": ["1", "1", "2"], "others": [None, "set", None, None]}
        assert call() == changed
        monkeypatch.setattr(aws, "answer", refuse)
        assert call() == changed
