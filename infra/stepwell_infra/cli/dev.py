"""`stepwell dev`: serve the API. A mistake in an edited file never stops the server."""

from typing import Annotated

from typer import Option

from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.signals import run_command


def dev(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    as_json: Annotated[
        bool, Option("--json", help="Print url, console and key as a line of JSON.")
    ] = False,
) -> None:
    """Serve the console and the HTTP API, and reload as the project changes."""
    from stepwell_infra.cli.serving import serve_project

    run_command(serve_project(host, port, as_json), stopped=Exit.SUCCEEDED)
