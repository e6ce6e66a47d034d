"""`stepwell usage`: show the tokens that were used, and their cost."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.output import exporting, listing
from stepwell_infra.cli.output.exporting import AsCsv, Tenant
from stepwell_infra.cli.signals import run_command

_GROUPS = ("day", "tenant", "user", "agent")
_COUNTS = {"Runs": "runs", "Chores": "chores", "In": "input_tokens", "Out": "output_tokens"}
_DOLLARS = {
    "Models": "model_usd",
    "Lambda*": "estimated_lambda_usd",
    "Step Functions*": "estimated_step_functions_usd",
    "Total*": "estimated_total_usd",
}


def usage(
    by: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Of day, tenant, user and agent, with commas. Else day."),
    ] = None,
    since: Annotated[str | None, Option(metavar="DAY", help="Else the month's first.")] = None,
    until: Annotated[str | None, Option(metavar="DAY", help="The last, as 2030-01-31.")] = None,
    user: Annotated[str | None, Option(metavar="NAME", help="Only this user's.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")] = None,
    tenant: Tenant = None,
    as_json: options.AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    format = exporting.one_format(json=as_json, csv=as_csv)
    filters = {"by": ",".join(by or ["day"]), "since": since, "until": until}
    run_command(_usage(filters | {"user": user, "agent": agent}, tenant, format))


async def _usage(filters: Any, tenant: str | None, format: str | None) -> Exit:
    from stepwell_infra.cli.hosts.connection import connect

    async with connect(tenant) as client:
        if format == "csv":
            await exporting.write(client.usage.export("csv", **filters))
            return Exit.SUCCEEDED
        rows = [row.to_json() async for row in client.usage.list(**filters)]
    if format:
        listing.print_json(rows)
    else:
        _print_table(rows, [name for name in _GROUPS if name in filters["by"]])
    return Exit.SUCCEEDED


def _print_table(rows: list[dict[str, Any]], groups: list[str]) -> None:
    figures = (*_COUNTS.values(), *_DOLLARS.values())
    total = dict.fromkeys(groups, "(all)") | {it: sum(row[it] for row in rows) for it in figures}
    show = listing.table(partial(_row, groups), right=[*_COUNTS, *_DOLLARS])
    show([*rows, total] if len(rows) > 1 else rows)
    if rows:
        terminal.note("* An estimate. For runs on the local host, what they would cost on AWS.")


def _row(groups: list[str], row: dict[str, Any]) -> dict[str, str]:
    return {
        **{name.title(): row[name] or "(none)" for name in groups},
        **{title: f"{row[name]:,}" for title, name in _COUNTS.items()},
        **{title: f"${row[name]:,.6f}" for title, name in _DOLLARS.items()},
    }
