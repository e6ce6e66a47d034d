"""The toolbox's handler as Lambda runs it, in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from stepwell_infra.aws.secrets import dotenv_names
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
    try:
        reply = toolbox.handler(json.loads(line), None)
    except Exception as error:
        reply = {"errorType": type(error).__name__}
    print("reply", json.dumps(reply), flush=True)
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
def worker(root, **variables):
    env = {name: value for name, value in os.environ.items() if name != "SHELL"} | {
        "AWS_LAMBDA_FUNCTION_NAME": "toolbox",
        "STEPWELL_PROJECT": str(root),
        "STEPWELL_SECRETS": "project",
        "PLAIN": "set",
        **variables,
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WORKER], env=env, text=True, **pipes) as process:

        def call(event=CALL):
            print(json.dumps(event), file=process.stdin, flush=True)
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
        changed = first | {"ends": ["2", "2"], "others": [None, "set", None, None]}
        assert call() == changed
        monkeypatch.setattr(aws, "answer", refuse)
        assert call() == changed


# An installed library, which copies a variable when it is imported and refuses a second definition.
LIBRARY = """
import os

key = os.environ.get("LIBRARY_KEY")
tables = set()

def define(table):
    assert table not in tables
    tables.add(table)
"""
NEEDS_SECRETS = """
import os
from stepwell import tool

key = os.environ["SHOP_KEY"]
import library
if not library.key:
    raise ValueError("The library has no key.")
library.define("orders")

@tool
def show(crash: bool = False) -> list:
    if crash:
        os._exit(1)
    return [key[-1], library.key[-1]]
"""


@pytest.mark.interop
def test_a_first_deploy_gets_placeholders_and_no_call_does(aws, tmp_path):
    root = write(tmp_path / "project", {"tools/shop.py": NEEDS_SECRETS})
    installed = write(tmp_path / "installed", {"library.py": LIBRARY})
    show = CALL | {"tool_code": None}
    aws.secrets["project"] = "{}"
    with worker(root, PYTHONPATH=str(installed), STEPWELL_DOTENV_NAMES="LIBRARY_KEY PLAIN") as call:
        listed = call({"action": "list", "timeout": 120})
        assert [it["name"] for it in listed["tools"]] == ["show"]
        assert listed["unset_secrets"] == ["LIBRARY_KEY", "SHOP_KEY"]
        assert "`stepwell secrets set SHOP_KEY`" in call(show)["error"]["message"]
        aws.secrets["project"] = json.dumps({"SHOP_KEY": "a"})
        assert "`stepwell secrets set LIBRARY_KEY`" in call(show)["error"]["message"]
        aws.secrets["project"] = json.dumps({"SHOP_KEY": "a", "LIBRARY_KEY": "b"})
        assert call(show) == ["a", "b"]
        assert "unset_secrets" not in call({"action": "list"})
        aws.secrets["project"] = json.dumps({"SHOP_KEY": "c", "LIBRARY_KEY": "d"})
        assert call(show | {"arguments": {"crash": True}}) == {"errorType": "ChildProcessError"}
        assert call(show) == ["c", "d"]


AGENTS = """
import os
from stepwell import Agent

name = os.environ["SHOP_NAME"]
plain = Agent(instructions=os.environ.get("GREETING", "Help."))
named = Agent(instructions=f"You work at {name}.")
"""


@pytest.mark.interop
def test_no_placeholder_is_stored_in_a_definition(aws, tmp_path):
    def resolve(name):
        return {"action": "resolve", "agents": {name: {"tools": [], "code": f"shop:{name}"}}}

    aws.secrets["project"] = "{}"
    with worker(write(tmp_path, {"shop.py": AGENTS}), STEPWELL_DOTENV_NAMES="GREETING") as call:
        assert call(resolve("plain"))["agents"]["plain"]["settings"]["instructions"] == "Help."
        refusal = call(resolve("named"))["error"]["message"]
        assert "SHOP_NAME" in refusal and "aws.environment" in refusal


FRAMEWORK = """
import os
from pydantic_ai import Agent

agent = Agent("openai:gpt-4o-mini")
key = os.environ.get("SHOP_KEY")
"""


@pytest.mark.interop
def test_a_suspended_run_is_replayed_after_a_secret_changes(aws, tmp_path):
    start = {
        "action": "advance_code",
        "code": "shop:agent",
        "instance": "main",
        "caller": CALL["caller"],
        "input": "Hi",
        "inputs": [],
        "waves": [],
        "after": None,
    }
    aws.secrets["project"] = "{}"
    with worker(write(tmp_path, {"shop.py": FRAMEWORK})) as call:
        first = call(start)
        assert "wave" in first, first
        asking = start | {"after": "another mark"}
        assert call(asking) == {"has": first["wave"]["mark"]}
        aws.secrets["project"] = json.dumps({"SHOP_KEY": "a"})
        assert call(asking) == {"has": None}
        assert call(start)["wave"]["requests"] == first["wave"]["requests"]


def test_the_stack_gets_the_names_in_dotenv_and_no_value(tmp_path):
    assert dotenv_names(tmp_path) == ""
    (tmp_path / ".env").write_text("SHOP_KEY=hunter2\nAWS_PROFILE=me\nc2VjcmV0\nc2VjcmV0cw==\n")
    (tmp_path / ".env.example").write_text("export CRM_URL=\nSHOP_KEY=")
    assert dotenv_names(tmp_path) == "CRM_URL SHOP_KEY"
    (tmp_path / ".env").write_text("".join(f"NAME_{it:04}=x\n" for it in range(500)))
    names = dotenv_names(tmp_path)
    assert len(names) < 1500 and names.endswith(f" NAME_{len(names.split()) - 2:04}")
