"""`stepwell check`: list all of a project's mistakes, one per line."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.signals import run_command

if TYPE_CHECKING:
    from stepwell_infra.cli.authoring.problems import Problem


def check(
    stage: Annotated[
        str | None, Option(metavar="NAME", help="With this stage's overrides.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fail for a warning too.")] = False,
    servers: Annotated[bool, Option("--servers", help="Also list the MCP servers' tools.")] = False,
    as_json: options.AsJson = False,
) -> None:
    run_command(_check(stage, strict=strict, servers=servers, as_json=as_json))


async def _check(stage: str | None, *, strict: bool, servers: bool, as_json: bool) -> Exit:
    from stepwell_infra.cli.authoring.inspection import inspect_project

    with redirect_stdout(sys.stderr):  # A project's strategy may print as it is imported.
        problems = await inspect_project(stage, servers=servers)
    if as_json:
        listing.print_json([asdict(problem) for problem in problems])
    else:
        _print(problems)
    fails = any(strict or problem.level == "error" for problem in problems)
    return Exit.USAGE if fails else Exit.SUCCEEDED


def _print(problems: list["Problem"]) -> None:
    for problem in problems:
        terminal.write_line(str(problem), "yellow" if problem.level == "warning" else "")
    levels = [problem.level for problem in problems]
    counts = {level: levels.count(level) for level in sorted(set(levels))}
    found = ", ".join(f"{n} {level}{'s' * (n > 1)}" for level, n in counts.items())
    terminal.note(f"Found {found or 'no mistakes'}.")
