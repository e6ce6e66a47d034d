import json
import re
import threading

import pytest

from stepwell.testing import Fail, Say
from tests.memory.tables.samples import workbook


@pytest.mark.interop
def test_a_folder_through_ctrl_c_and_a_retry(served):
    inbox = served.folder / "in box"
    (inbox / "sub").mkdir(parents=True)
    files = {"a.txt": "one", "sub/a.txt": "two", "empty.txt": "", ".DS_Store": "x"}
    for name, text in (files | {"old.txt.result.json": "1"}).items():
        (inbox / name).write_text(text)
    go_on = threading.Event()
    served.model.script(Say("first"), Say("held on", chunks=2, hold=go_on))

    running = served.start("batch", "in box", "--concurrency", "1")
    running.expect(r"2/3  1 failed  \d:\d\d:\d\d")
    running.type("\x03")
    id = running.expect(r"Come back: stepwell batch watch (bat_\w+) --out '.*in box'")[1]
    assert running.exit_code() == 130

    go_on.set()
    done = served.run("batch", "watch", id, "--out", "in box")
    assert done.returncode == 1 and done.stdout.startswith("Done: 2 succeeded, 1 failed.")
    assert "empty.txt is empty" in done.stderr
    assert json.loads((inbox / "a.txt.result.json").read_text()) == "first"
    assert json.loads((inbox / "sub/a.txt.result.json").read_text()) == "held on"

    served.model.script(Fail(400), "again")
    failed = served.run("batch", "in box/sub", "--out", "results")
    id = re.search(r"stepwell batch retry (bat_\w+)", failed.stderr)[1]
    assert served.run("batch", "retry", id, "--out", "results").returncode == 0
    assert json.loads((served.folder / "results/a.txt.result.json").read_text()) == "again"


def test_a_workbooks_sheet_is_chosen_by_name(served):
    data = workbook(May=[["input"], ["old"]], June=[["input"], [(7, "000")]])
    (served.folder / "asks.xlsx").write_bytes(data)
    served.model.script("done")
    done = served.run("batch", "asks.xlsx", "--sheet", "June")
    assert done.stdout.startswith("Done: 1 succeeded, 0 failed."), done.stderr
    assert served.model.requests[-1].prompt == "007"
