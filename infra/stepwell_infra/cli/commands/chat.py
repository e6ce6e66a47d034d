"""`stepwell chat`: a conversation in one session. On a terminal, it survives a failed turn."""

import secrets
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stepwell.errors import RequestError, Unavailable
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.conversation.files import FileSaver
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.hosts.asking import with_client
from stepwell_infra.cli.piped import piped_text
from stepwell_infra.cli.signals import Interrupted

if TYPE_CHECKING:
    from stepwell.client import AsyncClient
    from stepwell_infra.cli.conversation.turns import Turns

Fields = dict[str, str | None]


def chat(
    agent: options.Agent = None,
    session: options.Session = None,
    user: options.User = None,
    save_to: options.SaveTo = None,
    no_save: options.NoSave = False,
    as_json: Annotated[bool, Option("--json", help="Print each turn's run as JSON.")] = False,
) -> None:
    from stepwell_infra.cli.bulk.ingesting import wait_for_project
    from stepwell_infra.cli.conversation.turns import Turns

    files = FileSaver.from_options(save_to=save_to, no_save=no_save)
    fields = {"agent": agent, "session": session or f"chat-{secrets.token_hex(4)}", "user": user}
    lines = [line for line in piped_text().split("\n") if line.strip()]
    if not lines and not terminal.is_attended():
        raise RequestError("Chat needs a terminal, or a pipe with a line for each turn.")

    async def command(client: "AsyncClient") -> Exit:
        await wait_for_project(client)
        turns = Turns(client, as_json=as_json, markdown=True, files=files)
        return await (_run_piped_lines(turns, lines, fields) if lines else _converse(turns, fields))

    with_client(command)


async def _converse(turns: "Turns", fields: Fields) -> Exit:
    from stepwell_infra.cli.conversation.prompt import Prompt

    prompt, begun = Prompt(), False
    terminal.note("Ctrl-C cancels a turn, and Ctrl-D leaves.")
    with suppress(EOFError):
        while True:
            try:
                if text := await prompt.ask("\n> "):
                    await turns.take(text, **fields)
                    begun = True
            except Interrupted:
                continue
            except Unavailable as error:
                terminal.error(error.message)
    if begun:
        _say_how_to_go_on(fields)
    return Exit.SUCCEEDED


async def _run_piped_lines(turns: "Turns", lines: list[str], fields: Fields) -> Exit:
    """Take one turn per piped line.

    Later lines depend on earlier answers, so stop at the first turn that does not succeed. A turn
    that asks a question is answered by the next line.
    """
    from stepwell_infra.cli.conversation.turns import first_question

    for line in lines:
        run = await turns.take(line, **fields)
        code = Exit.of(run.status)
        if code and not first_question(run):
            break
    _say_how_to_go_on(fields)
    return code


def _say_how_to_go_on(fields: Fields) -> None:
    given = [f"--{name}={value}" for name, value in fields.items() if value]
    terminal.note(f"To go on: {shlex.join(['stepwell', 'chat', *given])}")
