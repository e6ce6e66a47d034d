"""`stepwell knowledge`: put documents in a knowledge base, and see what an agent would find."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from stepwell.errors import RequestError
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.hosts.asking import ask, with_client
from stepwell_infra.cli.output import listing

if TYPE_CHECKING:
    from stepwell.client import AsyncClient

app = Typer()

Base = Annotated[str, Argument(metavar="BASE", help="A knowledge base's name.")]
AnyBase = Annotated[str | None, Argument(metavar="[BASE]", help="Else every base.")]

_BASE_COLUMNS = ("name", "documents", "passages", "pending", "unread")
_DOCUMENT_COLUMNS = ("name", "status", "passages", "error")
_NONE = "There are no documents. Add some with: stepwell knowledge add BASE PATH"


@app.command()
def add(
    base: Base,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files, and whole folders.")],
    as_json: options.AsJson = False,
) -> None:
    """Add or replace documents, and wait until they can be searched."""
    from stepwell_infra.cli.bulk.ingesting import add_all

    files = _files(paths)

    async def command(client: "AsyncClient") -> Exit:
        return _report(await add_all(client, base, files), as_json)

    with_client(command)


@app.command("list")
def list_documents(base: AnyBase = None, as_json: options.AsJson = False) -> None:
    """List the bases, or a base's documents with their status."""
    say = listing.table(partial(_row, _DOCUMENT_COLUMNS if base else _BASE_COLUMNS), empty=_NONE)
    ask(
        lambda it: it.knowledge.documents(base) if base else it.knowledge.list(),
        say,
        as_json=as_json,
    )


@app.command()
def search(
    base: Base,
    query: Annotated[str, Argument(metavar="QUERY")],
    limit: Annotated[int, Option(min=1, max=100, metavar="N", help="How many passages.")] = 5,
    as_json: options.AsJson = False,
) -> None:
    """Print the passages that fit best."""

    async def command(client: "AsyncClient") -> Exit:
        passages = await client.knowledge.search(base, query, limit=limit)
        if as_json:
            listing.print_json([it.to_json() for it in passages])
        elif passages:
            terminal.write("\n".join(f"[{it.citation}]\n{it.text}\n" for it in passages))
        else:
            terminal.note("Nothing fits.")
        return Exit.SUCCEEDED

    with_client(command)


@app.command()
def delete(
    base: Base,
    names: Annotated[list[str] | None, Argument(metavar="[NAME...]")] = None,
    everything: Annotated[bool, Option("--all", help="All that was added to it.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Delete documents that were added. The project's go when their files do."""
    if bool(names) == everything:
        raise RequestError("Name the documents to delete, or else give --all.")
    with_client(partial(_delete, base, names or [], as_json))


@app.command()
def sync(base: AnyBase = None, as_json: options.AsJson = False) -> None:
    """Take in what has changed in S3 prefixes, and wait until all is read."""
    from stepwell_infra.cli.bulk.ingesting import sync_all

    async def command(client: "AsyncClient") -> Exit:
        return _report(await sync_all(client, base), as_json)

    with_client(command)


def _files(paths: list[Path]) -> dict[str, Path]:
    """Map document names to files.

    A file given directly keeps its name. A file in a given folder is named by its relative path.
    """
    from stepwell.project.sections.knowledge import documents_in

    files: dict[str, Path] = {}
    for path in (path.expanduser().absolute() for path in paths):
        if not path.exists():
            raise RequestError(f"There is no file or folder {path}.")
        for name, file in (documents_in(path) if path.is_dir() else {path.name: path}).items():
            if files.setdefault(name, file) != file:
                raise RequestError(
                    f"{files[name]} and {file} would both be named {name}. "
                    "Add a folder that holds both, or rename one."
                )
    if not files:
        raise RequestError("There are no files to add.")
    return files


async def _delete(base: str, names: list[str], as_json: bool, client: "AsyncClient") -> Exit:
    for name in names:
        await client.knowledge.delete_document(base, name)
    count = len(names) or (await client.knowledge.delete(base)).deleted
    if as_json:
        listing.print_json({"deleted": count})
    else:
        terminal.write(f"Deleted {count:,} from {base}.\n")
    return Exit.SUCCEEDED


def _report(documents: list[dict[str, Any]], as_json: bool) -> Exit:
    unread = [it for it in documents if it["status"] != "ready"]
    if as_json:
        listing.print_json(documents)
    else:
        for document in unread:
            terminal.warn(f"{document['status']}: {document['error']}")
        terminal.write(f"Ready: {len(documents) - len(unread):,} of {len(documents):,}.\n")
    return Exit.FAILED if unread else Exit.SUCCEEDED


def _row(keys: tuple[str, ...], item: dict[str, Any]) -> dict[str, str]:
    return {key.title(): "" if item[key] is None else str(item[key]) for key in keys}
