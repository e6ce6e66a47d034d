"""`stepwell mcp login` and `logout`. Both use the API, so this machine never sees a token."""

import asyncio
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qs

from typer import Argument, Option

from stepwell.errors import StepwellError
from stepwell_infra.cli import options, signals, terminal
from stepwell_infra.cli.hosts.asking import ask
from stepwell_infra.cli.output import listing

Source = Annotated[str, Argument(metavar="SERVER", help="An MCP server or an API of the project.")]
Tenant = Annotated[
    str | None, Option("--tenant", metavar="NAME", help="Whose login. Else the key's tenant.")
]

_POLL_SECONDS = 1


def login(
    source: Source,
    tenant: Tenant = None,
    browser: Annotated[bool, Option(help="Open the link, besides printing it.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Log in to a server, for listing its tools and for runs that have no user."""
    signals.run_command(_login(source, tenant, as_json, browser=browser and terminal.is_attended()))


def logout(
    source: Source,
    tenant: Tenant = None,
    user: Annotated[
        str | None, Option("--user", metavar="NAME", help="Whose login. Else the shared one.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Forget a login, and ask its provider to revoke it."""
    say = partial(_say_logged_out, source)
    ask(lambda it: it.logins.log_out(source, user=user), say, as_json=as_json, tenant=tenant)


async def _login(source: str, tenant: str | None, as_json: bool, *, browser: bool) -> int:
    from stepwell_infra.cli.hosts.connection import connect

    async with connect(tenant) as client:
        attempt = await client.logins.begin(source)
        await _send_to(attempt["url"], as_json, browser=browser)
        while attempt.status == "pending":
            await asyncio.sleep(_POLL_SECONDS)
            attempt = await client.logins.get(attempt.id)
    if attempt.status != "succeeded":
        raise StepwellError(attempt.error or "The link has expired. Run this command again.")
    terminal.note(f"Logged in to {source}.")
    if as_json:
        listing.print_json(attempt.to_json())
    return 0


async def _send_to(url: str, as_json: bool, *, browser: bool) -> None:
    [redirect] = parse_qs(url.rpartition("?")[2])["redirect_uri"]
    terminal.note(f"Open this link to log in. The provider then redirects to {redirect}")
    if as_json:
        terminal.note(url, "none")
    else:
        terminal.write(f"{url}\n")
    if browser:
        import webbrowser

        await asyncio.to_thread(webbrowser.open, url)


def _say_logged_out(source: str, logout: dict[str, Any]) -> None:
    revoked = " Its provider revoked the login." if logout["revoked"] else ""
    terminal.note(f"Logged out of {source}.{revoked}")
