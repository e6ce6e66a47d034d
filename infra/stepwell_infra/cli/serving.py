"""The body of `stepwell dev`: serves the project, prints a greeting, and reloads on changes."""

import asyncio
import logging
import time
from pathlib import Path
from typing import NoReturn

import httpx

from stepwell.access.keys import ensure_owner_key
from stepwell.client import AsyncClient
from stepwell.errors import StepwellError
from stepwell_infra.cli import terminal
from stepwell_infra.cli.conversation.display import TINY_MODEL
from stepwell_infra.cli.exits import summary
from stepwell_infra.cli.hosts.hosting import Address, hosting
from stepwell_infra.cli.hosts.sources import watching
from stepwell_infra.cli.project import enter_project, load_env, setting
from stepwell_infra.local import outbox
from stepwell_infra.local.host import LocalHost
from stepwell_infra.local.model import DEFAULT_MODEL

_OWN_KEY = "The owner's key is your STEPWELL_API_KEY. In a shell that has it:"
_NEW_KEY = "The owner's key, shown only this once:\n\n  export STEPWELL_API_KEY={}"
_OLD_KEY = (
    "The owner's key was shown at the first start. For another, set STEPWELL_API_KEY\n"
    "to a long secret of your own, in .env or the shell, and start again."
)
_GREETING = """\
Stepwell is serving {url}
Console:  {console}
API docs: {url}/docs

{key}

  curl {url}/v1/runs \\
    -H "Authorization: Bearer $STEPWELL_API_KEY" -H "Content-Type: application/json" \\
    -d '{{"input": "Hello", "wait": true}}'

Changes to the project load as you save them. Ctrl-C stops.
"""


async def serve_project(interface: str, port: int, as_json: bool) -> NoReturn:
    root = enter_project()
    keys = [key] if (key := setting("STEPWELL_API_KEY")) else []
    async with (
        watching(root) as changes,
        hosting(root, port=port, interface=interface, owner_keys=keys) as (host, address),
    ):
        await _greet(host, address, has_key=bool(keys), as_json=as_json)
        logging.getLogger("stepwell").addHandler(_FinishedRuns())
        await _mention_tiny_model(address)
        _show_warnings(host)
        await host.fire_schedules()
        reloading = asyncio.create_task(_reload_on_changes(root, host, changes))
        try:
            await host.until_displaced()
        finally:
            reloading.cancel()
            await asyncio.wait([reloading])


async def _reload_on_changes(
    root: Path, host: LocalHost, changes: asyncio.Queue[list[str]]
) -> None:
    while True:
        await _reload(root, host, await changes.get())


async def _greet(host: LocalHost, address: Address, *, has_key: bool, as_json: bool) -> None:
    """Print the server's URLs and explain which key to use.

    A browser's history keeps the console link, so its key is one that expires with this process.
    """
    made = None if has_key else await ensure_owner_key(host.runtime.database)
    links = {"url": address.url, "console": f"{host.url}/#/?key={address.key}"}
    if as_json:
        return terminal.write(terminal.exact_json({**links, "key": made}) + "\n")
    about_key = _NEW_KEY.format(made) if made else _OWN_KEY if has_key else _OLD_KEY
    return terminal.write(_GREETING.format(**links, key=about_key))


async def _reload(root: Path, host: LocalHost, changed: list[str]) -> None:
    try:
        load_env(root)
        await host.reload()
    except StepwellError as error:
        _refuse(error.message)
    except Exception as error:
        logging.exception("The reload failed")
        _refuse(f"{summary(error)} Details are in {host.data / 'cli.log'}.")
    else:
        _log(f"Reloaded {terminal.one_line(', '.join(changed))}", "green")
        _show_warnings(host)


def _refuse(why: str) -> None:
    _log(why, "red")
    _log("Still serving the last good definitions.", "yellow")


def _show_warnings(host: LocalHost) -> None:
    for warning in host.warnings:
        terminal.warn(warning)


async def _mention_tiny_model(address: Address) -> None:
    async with AsyncClient(
        address.url, address.key, transport=httpx.AsyncHTTPTransport()
    ) as client:
        if any(agent.model == DEFAULT_MODEL for agent in await client.agents.list()):
            terminal.warn(TINY_MODEL)


def _log(text: str, style: str) -> None:
    terminal.note(f"{time.strftime('%H:%M:%S')} {text}", style)


class _FinishedRuns(logging.Handler):
    """Prints the finished runs and unsent notifications that the local host logs."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg == outbox.WRITTEN:
            _log(f"For {vars(record)['channel']}, not sent: {vars(record)['file']}", "cyan")
        if record.msg == "Run finished":
            run, status = vars(record)["run"], vars(record)["status"]
            _log(f"{run} {status}", "red" if status == "failed" else "dim")
