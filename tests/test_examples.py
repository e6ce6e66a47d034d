"""The projects in examples/, as they are, on the local host."""

import json
import shutil
from pathlib import Path

from stepwell.service.triggers import schedules, ticks
from stepwell.store.database import SHARED
from stepwell.testing import harness
from stepwell_infra.local import arrivals
from tests.observe import eventually
from tests.triggers.messages import runs

EXAMPLES = Path(__file__).parents[1] / "examples"
INVOICE = {"supplier": "Harbour Paper Ltd", "number": "HP-2041", "total": 108, "currency": "EUR"}


def copy_of(example, folder):
    litter = shutil.ignore_patterns(".stepwell", "buckets")
    return shutil.copytree(EXAMPLES / example, folder / example, ignore=litter)


async def the_mail(app):
    [file] = await eventually(lambda: list(app.host.data.glob("outbox/*.txt")))
    return file.read_text()


async def test_invoices_become_json_and_a_bad_one_an_email(tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "QUIET_SECONDS", 0.05)
    project = copy_of("invoices", tmp_path)
    (inbox := project / "buckets/example-invoices/inbox").mkdir(parents=True)
    (inbox / "empty.pdf").touch()  # Before the host starts.
    async with harness(project, schedules=True) as app:
        app.model.script(json.dumps(INVOICE))
        (project / "invoice.txt").rename(inbox / "März 1+1%20.TXT")

        await eventually((result := inbox / "März 1+1%20.TXT.result.json").exists)
        assert json.loads(result.read_text()) == INVOICE
        assert "HP-2041" in app.model.requests[0].text
        mail = await the_mail(app)
        assert "Subject: invoices failed: s3://example-invoices/inbox/empty.pdf\n" in mail
        assert "empty.pdf is empty." in mail
        assert sorted(runs(app, "status", "background")) == [("failed", True), ("succeeded", True)]


async def test_the_nightly_report_is_mailed(tmp_path):
    async with harness(copy_of("nightly-report", tmp_path)) as app:
        app.model.script("Version 19 is out.")
        stored = await schedules.get(app.host.runtime.database.tenant(SHARED), "nightly")
        run = await ticks.run_now(app.host.runtime, stored, None)

        head, _, body = (await the_mail(app)).partition("\n\n")
        assert head.startswith(
            "From: stepwell@example.com\nTo: me@example.com\nSubject: PostgreSQL news, 20"
        )
        assert body == f"Version 19 is out.\n\n/#/runs/{run}\n"
