"""`stepwell signal`: send a signal, and follow the runs that it wakes."""

from typing import Annotated

from typer import Argument, Option

from stepwell.errors import RequestError
from stepwell_infra.cli import terminal
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.piped import text_or_piped
from stepwell_infra.cli.signals import run_command


def signal(
    key: Annotated[str, Argument(metavar="KEY", help="The key that the run waits for.")],
    result: Annotated[
        str | None, Option(metavar="TEXT", help="The result. `-` reads it from a pipe.")
    ] = None,
    error: Annotated[str | None, Option(metavar="TEXT", help="Why the work failed.")] = None,
    user: Annotated[
        str | None, Option(metavar="NAME", help="Erase the signal when this user is erased.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the receipt and the runs as JSON.")
    ] = False,
) -> None:
    if (result is None) == (error is None):
        raise RequestError("Give either --result or --error.")
    run_command(_signal(key, result and text_or_piped(result), error, user=user, as_json=as_json))


async def _signal(
    key: str, result: str | None, error: str | None, *, user: str | None, as_json: bool
) -> Exit:
    from stepwell_infra.cli.conversation.turns import Turns
    from stepwell_infra.cli.hosts.connection import connect

    async with connect() as client:
        receipt = await client.signals.send(key, result=result, error=error, user=user)
        if receipt.status == "kept":
            terminal.warn("No run is waiting for this key. The signal is kept for a day.")
        elif receipt.status == "duplicate":
            terminal.warn("This signal had been sent already.")
        turns = Turns(client, answers=not as_json)
        runs = [await turns.observe(run_id, since_signal=key) for run_id in receipt.runs]
    if as_json:
        listing.print_json(receipt.to_json() | {"runs": [run.to_json() for run in runs]})
    return next(filter(None, (Exit.of(run.status) for run in runs)), Exit.SUCCEEDED)
