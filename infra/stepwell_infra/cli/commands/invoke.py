"""`stepwell invoke`: pass one event to one function on this machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from stepwell.errors import RequestError
from stepwell_infra.cli import terminal
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.signals import run_command

if TYPE_CHECKING:
    from stepwell.client import Run
    from stepwell_infra.cli.conversation.turns import Turns


def invoke(
    function: Annotated[str, Argument(metavar="FUNCTION", help="Such as `trigger`.")],
    file: Annotated[Path, Argument(metavar="FILE", help="The event, as JSON.")],
    as_json: Annotated[
        bool, Option("--json", help="Print the reply and the runs as JSON.")
    ] = False,
) -> None:
    from stepwell.project.yaml_files import read_json

    if not (event := read_json(Path(), str(file))):
        raise RequestError(f"{file}: holds no event.")
    run_command(_invoke(function, event, as_json))


async def _invoke(function: str, event: dict[str, Any], as_json: bool) -> Exit:
    from stepwell_infra.cli.conversation.turns import Turns
    from stepwell_infra.cli.hosts.connection import connect_locally

    async with connect_locally() as (client, http):
        response = await http.post("v1/local/invoke", json={"function": function, "event": event})
        if response.is_error:
            raise RequestError(response.json()["detail"])
        report = response.json()
        if not as_json:
            terminal.write(terminal.exact_json(report["reply"]) + "\n")
        for note in report["notes"]:
            terminal.warn(note)
        runs = await _follow(Turns(client, answers=not as_json), report["runs"])
    if as_json:
        listing.print_json(report | {"runs": [run.to_json() for run in runs]})
    exits = [Exit.FAILED] if report["reply"].get("batchItemFailures") else []
    exits += [Exit.of(run.status) for run in runs]
    return Exit.CANCELLED if Exit.CANCELLED in exits else next(filter(None, exits), Exit.SUCCEEDED)


async def _follow(turns: "Turns", ids: list[str]) -> list["Run"]:
    runs = []
    for id in ids:
        runs.append(run := await turns.follow(id))
        if run.status == "cancelled":
            break
    return runs
