"""`stepwell run`: send one message to an agent, and print the answer."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stepwell.errors import RequestError
from stepwell_infra.cli import options
from stepwell_infra.cli.conversation.files import FileSaver
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.piped import text_or_piped
from stepwell_infra.cli.signals import run_command


def run(
    text: Annotated[
        str, Argument(metavar="TEXT", help="What to say. `-` reads it from a pipe.")
    ] = "-",
    agent: options.Agent = None,
    session: options.Session = None,
    user: options.User = None,
    metadata: options.Metadata = None,
    attach: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Send this file too. May be repeated.")
    ] = None,
    steer: Annotated[
        bool, Option("--steer", help="Add it to the session's working run, if there is one.")
    ] = False,
    save_to: options.SaveTo = None,
    no_save: options.NoSave = False,
    as_json: options.RunAsJson = False,
) -> None:
    if not (text := text_or_piped(text)).strip():
        raise RequestError('There is nothing to say. Try: stepwell run "Hello"')
    if steer and not session:
        raise RequestError("--steer: name the run's session with --session.")
    files = FileSaver.from_options(save_to=save_to, no_save=no_save)
    fields = {
        "agent": agent,
        "session": session,
        "user": user,
        "if_busy": "steer" if steer else None,
    }
    run_command(
        _run(text, attach or [], as_json, files, metadata=options.read_metadata(metadata), **fields)
    )


async def _run(
    text: str, paths: list[Path], as_json: bool, files: FileSaver, **fields: Any
) -> Exit:
    from stepwell.client.resources.attachments import read_files
    from stepwell_infra.cli.bulk.ingesting import wait_for_project
    from stepwell_infra.cli.conversation.turns import Turns
    from stepwell_infra.cli.hosts.connection import connect

    attached = read_files(paths)
    async with connect() as client:
        await wait_for_project(client)
        attachments = await client.attachments.prepare(attached, user=fields["user"])
        run = await Turns(client, as_json=as_json, files=files).take(
            text, attachments=attachments or None, **fields
        )
    return Exit.of(run.status)
