"""`stepwell secrets`: manage a deployment's secrets. Values are never arguments or printed."""

import re
import sys
from getpass import getpass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Typer

from stepwell.errors import NotFound, RequestError, nearest
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.project import enter_project

if TYPE_CHECKING:
    from stepwell_infra.cli.hosts.vault import Secrets, Vault

Name = Annotated[str, Argument(metavar="NAME", help="Such as ANTHROPIC_API_KEY.")]

app = Typer()


@app.command("set", context_settings={"allow_extra_args": True})
def set_secret(
    context: Context, name: Name, stage: options.Stage = None, as_json: options.AsJson = False
) -> None:
    """Store a secret. Its value is asked for, or read from standard input."""
    if context.args or "=" in name:
        raise RequestError(
            "Give only the name: a value here stays in your shell's history. "
            "`stepwell secrets set NAME` asks for it, or reads standard input."
        )
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise RequestError("A secret's name has letters, digits and _, such as OPENAI_API_KEY.")
    deployment, vault = _open(stage)
    value = _value(name)
    vault.edit(lambda secrets: secrets | {name: value})
    terminal.note(f"{name} is set in {deployment}. Its functions see it within a minute.")
    if as_json:
        listing.print_json({"deployment": deployment, "name": name})


@app.command("list")
def list_secrets(stage: options.Stage = None, as_json: options.AsJson = False) -> None:
    """Show the secrets' names."""
    deployment, vault = _open(stage)
    if not (names := vault.names()):
        terminal.note(f"{deployment} has no secrets. Add one with `stepwell secrets set NAME`.")
    if as_json:
        listing.print_json([{"deployment": deployment, "name": name} for name in names])
    else:
        terminal.write("".join(f"{name}\n" for name in names))


@app.command("delete")
def delete_secret(name: Name, stage: options.Stage = None, as_json: options.AsJson = False) -> None:
    """Remove a secret."""
    deployment, vault = _open(stage)

    def without(secrets: "Secrets") -> "Secrets":
        if name not in secrets:
            raise NotFound(f"{deployment} has no secret {name!r}. {nearest(name, secrets)}")
        return {other: value for other, value in secrets.items() if other != name}

    vault.edit(without)
    terminal.note(f"{name} is deleted from {deployment}.")
    if as_json:
        listing.print_json({"deployment": deployment, "name": name})


def _open(stage: str | None) -> tuple[str, "Vault"]:
    from stepwell_infra.cli.hosts.deployment import find_deployment
    from stepwell_infra.cli.hosts.vault import Vault

    deployment = find_deployment(enter_project(), stage)
    return deployment.name, Vault.of(deployment)


def _value(name: str) -> str:
    try:
        value = getpass(f"{name}: ") if sys.stdin.isatty() else _piped()
    except EOFError:
        value = ""
    except UnicodeError:
        raise RequestError("The value is not UTF-8 text, so nothing was stored.") from None
    if not value.strip():
        raise RequestError("The value is empty. To remove a secret, use `stepwell secrets delete`.")
    return value


def _piped() -> str:
    """Read the value from stdin, without the trailing line break that `echo` or an editor adds."""
    value = sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    if "\0" in value:
        raise UnicodeError
    return value
