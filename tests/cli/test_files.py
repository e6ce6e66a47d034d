"""The commands that save a run's files."""

import json

import pytest

from stepwell.testing import ScriptedModel
from tests.cli.conftest import KEY, new_shell
from tests.making import CHART, MADE, REPORT, TOOLS, blob

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def served():
    with ScriptedModel() as model, new_shell() as shell:
        shell.init(model)
        (shell.folder / "tools/making.py").write_text(TOOLS)
        shell.instruct("Be brief.", tools="report, blob")
        shell.model, shell.host = model, shell.dev(STEPWELL_API_KEY=KEY)
        yield shell
        model.verify()


def contents(folder):
    return {it.name: it.read_bytes() for it in folder.iterdir()}


def test_run_saves_files_where_the_project_does_not_load_them(served):
    served.model.script(REPORT, "Here.")
    done = served.run("run", "Report.", cwd="tools")
    folder = served.folder / ".stepwell/downloads"
    assert (done.returncode, done.stdout, contents(folder)) == (0, "Here.\n", MADE)
    assert f"Saved {folder / 'totals.csv'} (20 B)" in done.stderr
    assert "totals.csv (20 B)" in served.run("runs", "show").stdout


def test_a_named_folder_is_relative_to_the_user_and_keeps_its_files(served):
    (folder := served.folder / "evals/out").mkdir()
    (folder / "chart.png").write_bytes(b"mine")
    done = served.run("tools", "call", "report", "--json", "--save-to=out", cwd="evals")
    assert [it["name"] for it in json.loads(done.stdout)["files"]] == [*MADE]
    assert contents(folder) == MADE | {"chart.png": b"mine", "chart (2).png": CHART}

    refused = served.run("runs", "follow", "--save-to", str(folder / "chart.png/inner"))
    assert refused.returncode == 1 and "stepwell runs save run_" in refused.stderr


def test_files_can_be_left_and_saved_later_from_a_deployment(served, shell):
    served.model.script(blob("big.bin", 7_000_000), "Here.")
    deployment = {"STEPWELL_URL": served.host.url, "STEPWELL_API_KEY": KEY}
    done = shell.run("chat", "--no-save", input="Go.\n", **deployment)
    assert "Made big.bin" in done.stderr and not contents(shell.folder)
    [saved] = json.loads(shell.run("runs", "save", "--json", **deployment).stdout)
    assert saved["path"] == str(shell.folder / "downloads/big.bin")
    assert contents(shell.folder / "downloads") == {"big.bin": b"\xff" * 7_000_000}
