"""Commands that host the project themselves."""

import json
import threading

import httpx
import pytest

from stepwell.testing import Call, Say
from tests.cli.conftest import new_shell, until


def test_the_starter_calls_the_real_time_server(shell, model):
    shell.init(model, mcp=True)
    model.script(Say(calls=[Call("time/get_current_time", {"timezone": "Asia/Tokyo"})]), "Late.")
    done = shell.run("run", "What time is it in Tokyo?", cwd="agents", OPENAI_API_KEY="real")
    assert (done.returncode, done.stdout) == (0, "Late.\n")
    assert "+09:00" in done.stderr and "tiny" not in done.stderr
    assert model.requests[0].headers["authorization"] == "Bearer real"
    assert not shell.postgres_runs and not (shell.folder / ".stepwell/address.json").exists()


@pytest.mark.interop
def test_a_short_path_with_a_space(model):
    model.respond = lambda _: "Hello."
    with new_shell("my shop") as shell:
        shell.init(model)
        assert shell.run("run", "hi").stdout == "Hello.\n"


@pytest.mark.interop
def test_of_two_commands_at_once_the_guest_takes_over_when_the_host_leaves(shell, model):
    shell.init(model)
    released = threading.Event()
    model.respond = lambda request: Say(f"Answer {request.prompt}", chunks=2, hold=released)
    runs = [shell.start("run", word) for word in ("one", "two")]
    for run in runs:
        run.expect("Answe")
    guest, host = sorted(runs, key=lambda run: "Starting" in run.screen)
    assert "Starting" not in guest.screen
    host.type("\x03")
    assert host.exit_code() == 130
    released.set()
    assert guest.exit_code() == 0
    guest.expect(r"does not count(.|\n)*Answer (one|two)")


@pytest.mark.interop
def test_a_line_of_a_chat_answers_a_question(shell, model):
    shell.init(model)
    (shell.folder / "agents/asker.yaml").write_text("tools: [ask_user]")
    question = Say("Hm.", calls=[Call("ask_user", {"question": "Size?", "options": ["S", "L"]})])
    model.script(question, "Large.", question, "Sorry.")
    piped = shell.run("chat", "--agent", "asker", input="Hello\nL\n")
    assert (piped.returncode, piped.stdout) == (0, "Hm.\nLarge.\n")
    assert model.requests[-1].results == ["L"]

    chat = shell.start("chat", "--agent", "asker")
    chat.expect(">")
    chat.type("Hello\r")
    chat.expect(r"Answer \(S \| L\)")
    chat.type("Have you no M?\r")
    chat.expect(r"Sorry\.(.|\n)*>")
    chat.type("\x04")
    assert chat.exit_code() == 0
    assert model.requests[-1].results[0].endswith("replied: Have you no M?")


@pytest.mark.interop
def test_chat_keeps_a_session_and_serves_others_while_it_prompts(shell, model):
    shell.init(model)
    refund = Say(calls=[Call("refund", {"order_id": "A1001"})])
    model.script(Say("Slow reply", chunks=2, hold=threading.Event()), refund, "Aside.", "**Paid**.")
    chat = shell.start("chat")
    chat.expect(">")
    chat.type("y name is Ann\x01M\r")
    chat.expect("Slow")
    chat.type("\x03")
    chat.expect(r"cancelled(.|\n)*>")
    chat.type("Refund it\r")
    chat.expect(r"Approve\?")
    assert shell.run("run", "Meanwhile").stdout == "Aside.\n"
    chat.type("y\r")
    chat.expect(r"has been refunded(.|\n)*Paid\.(.|\n)*>")
    chat.type("\x04")
    assert chat.exit_code() == 0 and "stepwell chat --session=chat-" in chat.screen
    assert "My name is Ann" in json.dumps(model.requests[-1].body)


def test_the_next_start_finishes_a_run_that_kill_9_cut_short(shell, model):
    shell.init(model)
    model.script(Say("Never finished", chunks=2, hold=threading.Event()), "Finished.", "Again.")
    dev = shell.dev()
    key = until(lambda: dev.screen.partition("export STEPWELL_API_KEY=")[2].split())[0]
    headers = {"authorization": f"Bearer {key}"}
    run = httpx.post(f"{dev.url}/v1/runs", json={"input": "hi"}, headers=headers).json()
    until(lambda: model.requests)
    dev.process.kill()
    dev.process.wait()
    assert (shell.folder / ".stepwell/address.json").exists()

    dev = shell.dev()
    assert key not in dev.screen and "For another, set STEPWELL_API_KEY" in dev.screen
    url = f"{dev.url}/v1/runs/{run['id']}"
    assert until(lambda: httpx.get(url, headers=headers).json()["output"]) == "Finished."
    dev.process.kill()
    dev.process.wait()

    assert shell.run("run", "Is the stale address believed?").stdout == "Again.\n"
    assert not shell.postgres_runs


WAITING_TOOL = """
import time
from pathlib import Path
from stepwell import tool

@tool
def wait() -> str:
    "Wait for ever."
    Path("began").touch()
    time.sleep(600)
"""


@pytest.mark.interop
def test_ctrl_c_waits_for_a_running_tool_and_a_second_does_not(shell, model):
    shell.init(model)
    (shell.folder / "tools/waiting.py").write_text(WAITING_TOOL)
    shell.instruct("Be brief.", tools="wait")
    model.script(Say(calls=[Call("wait", {})]))
    key = "a-long-secret-of-the-owner-for-this-test"
    dev = shell.dev(STEPWELL_API_KEY=key)
    headers = {"authorization": f"Bearer {key}"}
    httpx.post(f"{dev.url}/v1/runs", json={"input": "hi"}, headers=headers).raise_for_status()
    until((shell.folder / "began").exists)
    dev.type("\x03")
    dev.expect("Waiting for 1 tool call to finish")
    dev.type("\x03")
    assert dev.exit_code() == 0 and not shell.postgres_runs


def test_dev_reloads_and_outlives_a_mistake(shell, model):
    def what_the_model_gets():
        model.script(Say(calls=[Call("order_status", {"order_id": "A1001"})]), "OK")
        assert shell.run("run", "hi").returncode == 0
        return json.dumps(model.requests[-1].body) + model.requests[-1].headers["authorization"]

    shell.init(model)
    dev = shell.dev()
    assert httpx.get(dev.screen.partition("API docs: ")[2].split()[0]).status_code == 200
    url, key = dev.screen.partition("Console:")[2].split()[0].split("/#/?key=")
    me = httpx.get(f"{url}/v1/me", headers={"authorization": f"Bearer {key}"})
    assert me.json()["role"] == "owner"
    (shell.folder / "tools/ledger.json").write_text("{}")
    shell.instruct("Be a pirate.", tools="order_statsu")
    dev.expect(r"Did you mean 'order_status'\?\n.*last good definitions")
    assert "Be brief." in what_the_model_gets()

    shell.instruct("Be a pirate.")
    dev.expect("Reloaded agents/support.yaml\n")
    for name, old, new in [("tools/orders.py", "blue", "green"), (".env", "KEY=x", "KEY=new")]:
        file = shell.folder / name
        file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")
        dev.expect(f"Reloaded {name}\n")
    sent = what_the_model_gets()
    assert "Be a pirate." in sent and "green kettle" in sent and sent.endswith("Bearer new")

    dev.type("\x03")
    assert dev.exit_code() == 0 and not shell.postgres_runs and "ledger" not in dev.screen


def test_dev_mentions_the_tiny_model_and_stops_on_sigterm(shell, model):
    shell.init(model)
    (shell.folder / ".env").unlink()
    dev = shell.dev()
    dev.expect("tiny local model.*stepwell.yaml")
    dev.process.terminate()
    assert dev.exit_code() == 0 and not shell.postgres_runs
