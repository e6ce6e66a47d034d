"""Runs a command that needs an API client, either for arbitrary work or for a single call."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.signals import run_command

if TYPE_CHECKING:
    from stepwell.client import AsyncClient, Result

Work = Callable[["AsyncClient"], Awaitable[Exit]]
Call = Callable[["AsyncClient"], Awaitable["Result | Sequence[Result]"]]
Say = Callable[[Any], None]


def with_client(work: Work, tenant: str | None = None) -> NoReturn:
    from stepwell_infra.cli.hosts.connection import connect

    async def command() -> Exit:
        async with connect(tenant) as client:
            return await work(client)

    run_command(command())


def ask(call: Call, say: Say, *, as_json: bool, tenant: str | None = None) -> NoReturn:
    """Make one API call and exit. Print the reply as JSON, or pass that JSON to `say`."""
    run_command(asking(call, listing.print_json if as_json else say, tenant))


async def asking(call: Call, say: Say, tenant: str | None = None) -> Exit:
    from stepwell_infra.cli.hosts.connection import connect

    async with connect(tenant) as client:
        reply = await call(client)
    say([it.to_json() for it in reply] if isinstance(reply, Sequence) else reply.to_json())
    return Exit.SUCCEEDED
