"""`stepwell doctor`: exercise a live deployment as a client would, and suggest fixes."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from stepwell.errors import RequestError
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.project import enter_project, setting
from stepwell_infra.cli.signals import run_command

if TYPE_CHECKING:
    from stepwell_infra.cli.doctor_checks.context import CheckContext


def doctor(
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Else the stage's, or STEPWELL_URL.")
    ] = None,
    stage: options.Stage = None,
    queue_url: Annotated[
        str | None, Option(metavar="URL", help="The request queue. Else the stage's.")
    ] = None,
    agent: options.Agent = None,
    timeout: Annotated[
        int, Option(metavar="SECONDS", min=1, help="How long each check may take.")
    ] = 180,
    as_json: options.AsJson = False,
) -> None:
    from stepwell_infra.cli.doctor_checks.context import CheckContext

    root = enter_project()
    if stage:
        from stepwell_infra.cli.hosts.deployment import find_deployment

        deployment = find_deployment(root, stage)
        url, queue_url = url or deployment.output("Url"), queue_url or deployment.output("QueueUrl")
    if not (url := url or setting("STEPWELL_URL")):
        raise RequestError("Say which deployment, with --url or --stage.")
    if not (key := setting("STEPWELL_API_KEY")):
        raise RequestError(
            "Set STEPWELL_API_KEY. The stack's ReadOwnerKey output is a command that prints it."
        )
    run_command(
        _doctor(CheckContext(url.strip(), key, root, stage, queue_url, agent), timeout, as_json)
    )


async def _doctor(context: "CheckContext", seconds: int, as_json: bool) -> Exit:
    from stepwell_infra.cli.doctor_checks.runner import run_checks

    findings = []
    async for it in run_checks(context, seconds):
        findings.append({"check": it.check, "outcome": it.outcome.lower(), "text": it.text})
        if not as_json:
            terminal.write(f"{it.outcome:5} {it.check:10} {' '.join(it.text.split())}\n")
    if as_json:
        listing.print_json(findings)
    return Exit.FAILED if any(it["outcome"] == "fail" for it in findings) else Exit.SUCCEEDED
