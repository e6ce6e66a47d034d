"""Uploads documents and waits for their ingestion, with a progress bar on a terminal."""

import asyncio
from contextlib import suppress
from pathlib import Path

from stepwell.client import AsyncClient
from stepwell.errors import Conflict, RequestError, StepwellError
from stepwell.project.sections.knowledge import FOLDER, check_base
from stepwell.text import Json
from stepwell_infra.cli import terminal
from stepwell_infra.cli.project import enter_project, setting

_POLL_SECONDS = 0.3


async def add_all(client: AsyncClient, base: str, files: dict[str, Path]) -> list[Json]:
    """Upload the files and return each document's final state. A refused file stops no other."""
    try:
        check_base(base)
    except ValueError as error:
        raise RequestError(f"BASE: {error}.") from None
    sent: list[Json] = []
    with terminal.bar("Sending") as show:
        for name, file in files.items():
            show(len(sent), len(files))
            sent.append(await _send(client, base, name, file))
    if not any(document["status"] == "pending" for document in sent):
        return sent
    await _wait(client, "pending", base)
    now = {it.name: it.to_json() async for it in client.knowledge.documents(base)}
    return [now.get(it["name"], it) if it["status"] == "pending" else it for it in sent]


async def sync_all(client: AsyncClient, base: str | None) -> list[Json]:
    """Sync one base, or all bases, from S3, and return their documents."""
    for name in [base] if base else [it.name async for it in client.knowledge.list()]:
        with suppress(Conflict):  # A conflict means that the base has no S3 prefix.
            for warning in (await client.knowledge.sync(name)).warnings:
                terminal.warn(warning)
    await _wait(client, "pending", base)
    names = [base] if base else [it.name async for it in client.knowledge.list()]
    return [it.to_json() for name in names async for it in client.knowledge.documents(name)]


async def wait_for_project(client: AsyncClient) -> None:
    """Wait for a local project's documents, so that its first answer can draw on all of them."""
    if not setting("STEPWELL_URL") and (enter_project() / FOLDER).is_dir():
        await wait_for_documents(client)


async def wait_for_documents(client: AsyncClient) -> None:
    await _wait(client, "pending_shared")


async def _send(client: AsyncClient, base: str, name: str, file: Path) -> Json:
    try:
        return (
            await client.knowledge.put_document(base, name, file.read_bytes(), wait=0)
        ).to_json()
    except OSError as error:
        problem = f"{name} can't be read: {error.strerror}."
    except StepwellError as error:
        if error.code not in ("too_large", "invalid_request", "document_read_only"):
            raise
        problem = f"{name}: {error.message}"
    return {"base": base, "name": name, "status": "failed", "error": problem}


async def _wait(client: AsyncClient, count: str, base: str | None = None) -> None:
    async def left() -> int:
        return sum(it[count] for it in await client.knowledge.list() if base in (None, it.name))

    if total := await left():
        with terminal.bar("Reading documents") as show:
            while pending := await left():
                show((total := max(total, pending)) - pending, total)
                await asyncio.sleep(_POLL_SECONDS)
