"""`stepwell backup` and `restore` between local projects, through the real command."""

import json
import stat

import pytest

from stepwell.testing import Call, Say, ScriptedModel
from tests.cli.conftest import new_shell

PASSPHRASE = "correct horse battery staple"
REFUND = '''
from stepwell import tool

@tool(approve=True)
def refund(order_id: str) -> str:
    """Refund an order."""
    with open({ledger!r}, "a") as file:
        file.write(order_id)
    return "Refunded."
'''


@pytest.mark.timeout(400)
@pytest.mark.interop
def test_a_waiting_approval_moves_and_finishes_once(tmp_path):
    ledger, file = tmp_path / "ledger", tmp_path / "shop.backup"
    with ScriptedModel() as model, new_shell() as old, new_shell() as new:
        for shell in (old, new):
            shell.init(model)
            shell.instruct("Be brief.", tools="refund")
            (shell.folder / "tools/orders.py").write_text(REFUND.format(ledger=str(ledger)))
            shell.env["STEPWELL_BACKUP_PASSPHRASE"] = PASSPHRASE
        model.script(Say(calls=[Call("refund", {"order_id": "A1"})]), "It is refunded.")
        run = json.loads(old.run("run", "Refund A1.", "--json").stdout)["id"]

        moved = json.loads(old.run("backup", file, "--move", "--json").stdout)
        assert (moved["moved"], moved["rows"]["runs"]) == (True, 1)
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert "read-only" in old.run("decide", run, "--approve").stderr

        restored = new.run("restore", file)
        assert restored.returncode == 0, restored.stderr
        assert new.run("decide", run, "--approve").stdout.strip() == "It is refunded."
        assert "already gone on from it" in old.run("restore", file, "--replace").stderr
        assert ledger.read_text() == "A1"
        model.verify()
    left = sorted(it.name for it in tmp_path.iterdir())
    assert left == ["ledger", "shop.backup", "shop.backup.restored"]


@pytest.mark.interop
@pytest.mark.timeout(600)
def test_a_running_project_is_backed_up_and_a_move_is_called_off(tmp_path):
    plain, moved = tmp_path / "plain", tmp_path / "moved"
    with ScriptedModel() as model, new_shell() as shell:
        shell.init(model)
        shell.env["STEPWELL_BACKUP_PASSPHRASE"] = PASSPHRASE
        model.script(Say(calls=[Call("refund", {"order_id": "A1001"})]), "It is refunded.")
        dev = shell.dev()
        run = json.loads(shell.run("run", "Refund A1001.", "--json").stdout)["id"]
        assert shell.run("backup", plain).returncode == 0
        assert "Stop it first" in shell.run("backup", moved, "--move").stderr
        dev.type("\x03")
        dev.exit_code()

        assert "unfinished work (runs: 1)" in shell.run("restore", plain, "--replace").stderr
        assert shell.run("restore", plain, "--replace", "--unfinished", "resume").returncode == 0
        assert shell.run("backup", moved, "--move").returncode == 0
        assert shell.run("restore", "--reopen").returncode == 0
        assert shell.run("decide", run, "--approve").stdout.strip() == "It is refunded."
        assert "already gone on from it" in shell.run("restore", moved, "--replace").stderr


@pytest.fixture(scope="module")
def project():
    with new_shell() as shell:
        (shell.folder / "agents").mkdir()
        (shell.folder / "agents/a.yaml").write_text("instructions: Be brief.")
        (shell.folder / "dump.sql").write_text("-- PostgreSQL database dump\n" * 9)
        (shell.folder / "future").write_bytes(b"stepwell-backup 0002\n" + bytes(99))
        (shell.folder / "locked").write_bytes(b"stepwell-backup 0001\n" + bytes(99))
        yield shell


@pytest.mark.parametrize(
    ("words", "passphrase", "cause"),
    [
        ("restore dump.sql", "", "not a Stepwell backup"),
        ("restore future", "", "format 2"),
        ("restore locked", PASSPHRASE, "not the backup's passphrase"),
        ("restore missing", "", "can't be read"),
        ("backup dump.sql", PASSPHRASE, "add --overwrite"),
        ("backup new", "", "Set STEPWELL_BACKUP_PASSPHRASE"),
        ("backup new", "short", "at least 12"),
        ("backup new", PASSPHRASE, "no data yet"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(project, words, passphrase, cause):
    before = set(project.folder.iterdir())
    done = project.run(*words.split(), STEPWELL_BACKUP_PASSPHRASE=passphrase)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert set(project.folder.iterdir()) == before
