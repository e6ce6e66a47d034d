"""`stepwell agents`: see the agents in force, and change a tenant's own."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from stepwell.errors import ProjectError
from stepwell.text import Json
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.hosts.asking import ask
from stepwell_infra.cli.output import listing

app = Typer()


def _checked(name: str) -> str:
    if not name.strip(".") or "/" in name:
        raise ProjectError(f"{name!r} is not an agent's name. Give the name, and then any file.")
    return name


Name = Annotated[str, Argument(metavar="NAME", callback=_checked)]


@app.command("list")
def list_agents(tenant: options.Tenant = None, as_json: options.AsJson = False) -> None:
    """List the live version of every agent."""
    ask(lambda it: it.agents.list(), _table, as_json=as_json, tenant=tenant)


@app.command()
def show(name: Name, tenant: options.Tenant = None, as_json: options.AsJson = False) -> None:
    """Print the agent that a new run would use, as YAML that `put` takes."""
    ask(lambda it: it.agents.get(name), _print_definition, as_json=as_json, tenant=tenant)


@app.command()
def put(
    name: Name,
    file: Annotated[str, Argument(metavar="FILE", help="YAML or JSON, or - for standard input.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Check it, and store nothing.")] = False,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """Store a new version, which hides the project's file of that name."""
    kind: Literal["json", "yaml"] = "json" if file.lower().endswith(".json") else "yaml"
    text = _read(file)
    ask(
        lambda it: it.agents.put(name, text, dry_run=dry_run, format=kind),
        _say,
        as_json=as_json,
        tenant=tenant,
    )


@app.command()
def versions(name: Name, tenant: options.Tenant = None, as_json: options.AsJson = False) -> None:
    """List an agent's versions, newest first."""
    ask(lambda it: it.agents.versions(name), _history, as_json=as_json, tenant=tenant)


@app.command()
def rollback(
    name: Name,
    version: Annotated[int, Argument(metavar="VERSION")],
    origin: Annotated[Literal["tenant", "project"], Option(help="Whose version.")] = "tenant",
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """Make an earlier version live."""
    ask(
        lambda it: it.agents.roll_back(name, version, origin=origin),
        _say,
        as_json=as_json,
        tenant=tenant,
    )


@app.command()
def remove(name: Name, tenant: options.Tenant = None, as_json: options.AsJson = False) -> None:
    """Remove what `put` stored, so that the project's file, if there is one, applies again."""
    ask(lambda it: it.agents.delete(name), _say_removed, as_json=as_json, tenant=tenant)


def _read(file: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise ProjectError(f"{file}: cannot be read: {error.strerror}.") from None


def _print_definition(agent: Json) -> None:
    import yaml

    terminal.note(f"{agent['name']}: {agent['origin']}, version {agent['version']}")
    definition = {key: value for key, value in agent["definition"].items() if key != "name"}
    terminal.write(yaml.safe_dump(definition, sort_keys=False, allow_unicode=True))


def _say(agent: Json) -> None:
    for warning in agent["warnings"]:
        terminal.note(warning)
    if agent["version"] is None:
        terminal.write(f"{agent['name']} is valid. Nothing was stored.\n")
    else:
        terminal.write(f"Version {agent['version']} of {agent['name']} is live.\n")


def _say_removed(agent: Json) -> None:
    terminal.write(f"Removed {agent['name']}. Its versions are kept.\n")


def _row(agent: Json, description: str) -> dict[str, str]:
    return {
        "Agent": agent["name"],
        "Origin": agent["origin"],
        "Version": str(agent["version"]),
        "Description": terminal.one_line(description),
    }


def _version_row(version: Json) -> dict[str, str]:
    definition = version["definition"]
    return _row(version, definition.get("description", "") if definition else "(removed)")


_table = listing.table(lambda agent: _row(agent, agent["description"]), prose=True)
_history = listing.table(_version_row, prose=True)
