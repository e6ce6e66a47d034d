"""`run` and `signal`, each with a host of its own, so the wait also outlasts a restart."""

import shutil

from stepwell.testing import Call, Say
from tests.cli.test_run import offered_commands
from tests.signals.conftest import PROJECT


def test_a_run_is_left_waiting_and_a_signal_finishes_it(shell, model):
    shell.init(model)
    shutil.copy(PROJECT / "tools/farm.py", shell.folder / "tools")
    shell.instruct("Be brief.", tools="render")
    model.script(Say("Starting.", calls=[Call("render", {"key": "job 1"})]), "It is ready.")

    waiting = shell.run("run", "Render it")
    assert waiting.returncode == 3
    assert offered_commands(waiting) == [["signal", "job 1", "--result", "…"]]

    done = shell.run("signal", "job 1", "--result", "-", "--user", "ann", input="rendered")
    assert (done.returncode, done.stdout) == (0, "It is ready.\n")
    assert model.requests[-1].results == ["rendered"]
    assert shell.run("signal", "job 1").returncode == 2
