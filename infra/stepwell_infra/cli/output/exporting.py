"""Writes one of the API's exports to standard output, as it arrives."""

import sys
from collections.abc import AsyncIterator
from typing import Annotated

from typer import Option

from stepwell.errors import RequestError
from stepwell_infra.cli import terminal

AsCsv = Annotated[bool, Option("--csv", help="Export all that match, as CSV.")]
Tenant = Annotated[str | None, Option(metavar="NAME", help="Else all that the key may see.")]


def one_format(**flags: bool) -> str | None:
    if len(given := [name for name, is_on in flags.items() if is_on]) > 1:
        raise RequestError(f"Give either --{given[0]} or --{given[1]}.")
    return given[0] if given else None


async def write(pieces: AsyncIterator[bytes]) -> None:
    """Write an export unchanged to a file or pipe. For a terminal, escape control codes."""
    if sys.stdout.isatty():
        text = b"".join([piece async for piece in pieces]).decode("utf-8-sig")
        terminal.write(terminal.inert(text.replace("\r\n", "\n")))
        return
    async for piece in pieces:
        sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()
