"""`stepwell prompts`: see the prompts in force, and change a tenant's own."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from stepwell.text import Json
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.hosts.asking import ask
from stepwell_infra.cli.output import listing

if TYPE_CHECKING:
    from stepwell.client import AsyncClient
    from stepwell.client.resources.prompts import PromptTarget, PromptVersion

app = Typer()

Name = Annotated[str, Argument(metavar="NAME")]
Agent = Annotated[str | None, Option("--agent", metavar="NAME", help="For this agent alone.")]
Strategy = Annotated[
    str | None, Option("--strategy", metavar="NAME", help="For this strategy alone.")
]


@app.command("list")
def list_prompts(tenant: options.Tenant = None, as_json: options.AsJson = False) -> None:
    """List the live version of every prompt."""
    ask(lambda it: it.prompts.list(), _table, as_json=as_json, tenant=tenant)


@app.command()
def show(
    name: Name,
    agent: Agent = None,
    strategy: Strategy = None,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """Print the template that a new run would use."""
    place: PromptTarget = {"agent": agent, "strategy": strategy}
    ask(lambda it: it.prompts.get(name, **place), _print_template, as_json=as_json, tenant=tenant)


@app.command("set")
def set_prompt(
    name: Name,
    file: Annotated[str, Argument(metavar="FILE", help="The template, or - for standard input.")],
    draft: Annotated[bool, Option("--draft", help="Store it without making it live.")] = False,
    agent: Agent = None,
    strategy: Strategy = None,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """Store a new version, which hides the project's file."""
    from stepwell.project.prompts.folder import doubts, read_template

    place: PromptTarget = {"agent": agent, "strategy": strategy}
    template = read_template(Path("/dev/stdin" if file == "-" else file), file)

    async def put(client: "AsyncClient") -> "PromptVersion":
        known = {it.id.rpartition("/")[2] for it in await client.prompts.list()}
        stored = await client.prompts.put(name, template, draft=draft, **place)
        for doubt in doubts(name, template, known):
            terminal.note(f"{name}: {doubt}")
        return stored

    ask(put, _say, as_json=as_json, tenant=tenant)


@app.command()
def versions(
    name: Name,
    agent: Agent = None,
    strategy: Strategy = None,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """List a prompt's versions, newest first."""
    place: PromptTarget = {"agent": agent, "strategy": strategy}
    ask(lambda it: it.prompts.versions(name, **place), _table, as_json=as_json, tenant=tenant)


@app.command()
def rollback(
    name: Name,
    version: Annotated[int, Argument(metavar="VERSION")],
    origin: Annotated[
        Literal["tenant", "project", "builtin"], Option(help="Whose version.")
    ] = "tenant",
    agent: Agent = None,
    strategy: Strategy = None,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """Make an earlier version, or a draft, live."""
    place: PromptTarget = {"agent": agent, "strategy": strategy}
    ask(
        lambda it: it.prompts.roll_back(name, version, origin=origin, **place),
        _say,
        as_json=as_json,
        tenant=tenant,
    )


@app.command()
def remove(
    name: Name,
    agent: Agent = None,
    strategy: Strategy = None,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """Remove what `set` stored, so that the project's file or the built-in applies again."""
    place: PromptTarget = {"agent": agent, "strategy": strategy}
    ask(lambda it: it.prompts.delete(name, **place), _say_removed, as_json=as_json, tenant=tenant)


def _print_template(prompt: Json) -> None:
    terminal.note(f"{prompt['id']}: {prompt['origin']}, version {prompt['version']}")
    terminal.write(prompt["template"].removesuffix("\n") + "\n")


def _say(prompt: Json) -> None:
    state = "a draft" if prompt["draft"] else "live"
    terminal.write(f"Version {prompt['version']} of {prompt['id']} is {state}.\n")


def _say_removed(prompt: Json) -> None:
    terminal.write(f"Removed {prompt['id']}. Its versions are kept.\n")


def _row(prompt: Json) -> dict[str, str]:
    template = prompt["template"]
    return {
        "Prompt": prompt["id"],
        "Origin": prompt["origin"],
        "Version": f"{prompt['version']}{' (draft)' if prompt.get('draft') else ''}",
        "Template": "(removed)" if template is None else terminal.one_line(template),
    }


_table = listing.table(_row, prose=True)
