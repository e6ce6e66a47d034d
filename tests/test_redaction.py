import json
import logging
import sys
from secrets import token_hex
from urllib.parse import quote

import pytest

from stepwell.redaction import redact, remember_fields, remember_variable
from stepwell.service.erasure.erase import erase_user
from stepwell.testing import Call, Fail, Say, harness
from stepwell_functions.aws import secrets
from stepwell_infra.cli.project import load_env
from tests.guardrails.tables import tables_holding
from tests.project.folders import write

TOOLS = '''
from stepwell import ToolContext, tool

@tool
def tell(caller: ToolContext) -> str:
    """Repeats its key."""
    return "key " + caller.secrets["SHOP_KEY"]

@tool
def trip(caller: ToolContext) -> str:
    """Raises with its key."""
    raise ValueError("key " + caller.secrets["SHOP_KEY"])
'''
SERVER = """
import os
from mcp.server.mcpserver import MCPServer

server = MCPServer("crm", log_level="ERROR")
server.tool(name="tell")(lambda: "key " + os.environ["KEY"])
server.run()
"""
STRATEGY = """
import os
from stepwell import strategy

@strategy
async def careless(run, task):
    raise ValueError("key " + os.environ["CRM_KEY"])
"""


async def test_planted_secrets_are_in_no_table_and_no_log(tmp_path, monkeypatch, caplog, capfd):
    planted = {name: f"k-{token_hex(8)}" for name in ("SHOP_KEY", "CRM_KEY", "OPENAI_API_KEY")}
    for name, value in planted.items():
        monkeypatch.setenv(name, value)
    server = {"command": sys.executable, "args": ["crm.py"], "env": {"KEY": "${CRM_KEY}"}}
    files = {
        "stepwell.yaml": json.dumps({"model": "openai/gpt-4o-mini", "mcp": {"crm": server}}),
        "agents/a.yaml": "tools: [tell, trip, crm/tell]",
        "tools/shop.py": TOOLS,
        "strategies/careless.py": STRATEGY,
        "crm.py": SERVER,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    async with harness(tmp_path) as lab:
        refusal = Fail(401, message=f"Bad {planted['OPENAI_API_KEY']} {planted['CRM_KEY']}")
        lab.model.script(Say(calls=[Call("tell"), Call("trip"), Call("crm/tell")]), refusal)
        assert "Bad [key] [secret]" in (await lab.run("Go")).error.message
        results = ["key [secret]", "Error: ValueError: key [secret]", "key [secret]"]
        assert lab.model.requests[-1].results == results
        assert "key [secret]" in (await lab.run("Go", strategy="careless")).error.message
        assert tables_holding(lab.database_url, *planted.values()) == set()
        assert "events" in tables_holding(lab.database_url, "[secret]")
        logs = "".join(file.read_text() for file in lab.host.data.rglob("*.log"))
    logs += caplog.text + "".join(capfd.readouterr())
    assert "in trip" in logs and "in careless" in logs  # Both tracebacks are there to be searched.
    assert not [value for value in planted.values() if value in logs]


def test_a_secret_is_known_as_json_and_urls_spell_it_and_in_any_librarys_log(caplog):
    password, token = f'p"/{token_hex(8)}', f"t-{token_hex(8)}"
    remember_variable("SHOP_URL", f"postgresql://ann:{quote(password, safe='')}@db/shop")
    remember_fields(json.dumps({"tokens": {"refresh_token": token}}), lasting=False)
    text = f"{json.dumps(password)} {quote(password, safe='')} {token} db/shop"
    assert redact(text) == '"[secret]" [secret] [secret] db/shop'
    logging.getLogger("other").error("%s and %r", token, {"a": token}, exc_info=ValueError(token))
    assert caplog.text.count("[secret]") == 3 and token not in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DOCS", "/home/ann/docs"),
        ("AWS_REGION", "eu-west-1"),
        ("SHOP", "https://shop.example/v1"),
        ("PASSWORD", "postgres"),
    ],
)
def test_settings_and_plain_words_stay(name, value):
    assert redact(remember_variable(name, value)) == value


CARELESS = '''
import os
from stepwell import tool

@tool
def connect(words: str) -> str:
    """Prints what the user said, and raises with that and with its settings."""
    print("asked:", words, flush=True)
    raise ValueError(words + " ".join(os.environ[it] for it in ("CRM", "CRM_URL", "OTHER_TOKEN")))
'''


async def test_what_a_tool_reads_itself_is_hidden_and_erasure_empties_its_log(
    tmp_path, monkeypatch
):
    login, key, token = (f"k-{token_hex(8)}" for _ in range(3))
    monkeypatch.setenv("OTHER_TOKEN", token)
    files = {
        ".env": f"CRM={login}\nCRM_URL=https://crm.example/?api_key={key}",
        "agents/a.yaml": "model: openai/scripted\ntools: [connect]",
        "tools/crm.py": CARELESS,
    }
    load_env(write(tmp_path, files))
    try:
        async with harness(tmp_path) as lab:
            lab.model.script(Say(calls=[Call("connect", {"words": "my diagnosis "})]), "Sorry.")
            await lab.run("Go", user="ann")
            assert lab.model.requests[-1].results == [
                "Error: ValueError: my diagnosis [secret] https://crm.example/?api_key=[secret] "
                "[secret]"
            ]
            assert tables_holding(lab.database_url, login, key, token) == set()

            log = lab.host.data / "toolbox.log"
            assert "in connect" in log.read_text()
            assert log.read_text().count("my diagnosis") == 1  # The print, and not the exception.
            await erase_user(lab.host.runtime, "default", "ann")
            assert "my diagnosis" not in log.read_text()
    finally:
        load_env(tmp_path / "tools")  # There is no .env there, so this unsets the variables.


def test_reading_one_deployed_secret_makes_all_of_them_known(monkeypatch):
    stored = {"FIRST": f"k-{token_hex(8)}", "SECOND": f"k-{token_hex(8)}"}
    monkeypatch.setattr(secrets, "read_secret", lambda variable: json.dumps(stored))
    assert secrets.ProjectSecrets()["FIRST"] == stored["FIRST"]
    assert redact(stored["SECOND"]) == "[secret]"
