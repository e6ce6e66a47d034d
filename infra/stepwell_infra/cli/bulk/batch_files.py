"""Uploads a batch's local input files, and writes its results to local files."""

import asyncio
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepwell.client import AsyncClient
from stepwell.client.resources.attachments import MAX_BYTES
from stepwell.errors import RequestError
from stepwell.memory.tables.reading import SUFFIXES
from stepwell.memory.tables.sheets import SAVE_AS
from stepwell.project.sections.triggers import check_relative, is_result, result_name
from stepwell.project.yaml_files import read_value
from stepwell.settings import MAX_BODY_BYTES
from stepwell.text import Json
from stepwell_infra.cli import terminal

_TABLES = (*SUFFIXES, ".jsonl", ".ndjson")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_AT_ONCE = 8
# An item takes this many bytes of the request, plus twice the length of its name.
_ENTRY_BYTES = 80


def find(source: str) -> Path | str:
    """Return the source as an S3 URI or an absolute path.

    The path must be absolute because the command then changes to the project's folder.
    """
    if Path(source).suffix.lower() in _OTHER_SPREADSHEETS:
        raise RequestError(f"{source} is not a kind of workbook that can be read. {SAVE_AS}")
    if source.startswith("s3://"):
        return source
    if not (path := Path(source).expanduser()).exists():
        raise RequestError(f"There is no file or folder {source}.")
    if not path.is_dir() and path.suffix.lower() not in _TABLES:
        advice = "Save it as .csv, .xlsx or .jsonl, or name a folder."
        raise RequestError(f"{source} is not a table. {advice}")
    return path.absolute()


def read_schema(file: Path) -> Any:
    return read_value(Path(), str(file.expanduser()), is_json=file.suffix.lower() == ".json")


async def send(
    client: AsyncClient, source: Path | str, user: str | None, sheet: str | None = None
) -> Json:
    """Upload any local files, and return the `source` or `items` field of the batch request."""
    chosen = {"sheet": sheet} if sheet else {}
    if isinstance(source, str):
        table = {"table": {"name": source.rpartition("/")[2], "s3": source}}
        return {"source": (table if source.lower().endswith(_TABLES) else {"s3": source}) | chosen}
    if source.is_dir():
        if sheet:
            raise RequestError("--sheet is only for a workbook.")
        return {"items": await _send_folder(client, source, user)}
    upload = await client.attachments.upload(_read(source), user=user)
    return {"source": {"table": {"name": source.name, "upload": upload}, **chosen}}


async def write_results(client: AsyncClient, id: str, folder: Path) -> bool:
    """Write each result to a file, continuing past failures. Return whether all were written."""
    is_whole = True
    async for item in client.batches.items(id, status="succeeded"):
        try:
            _write(folder, item.name, item.output)
        except (OSError, RequestError) as error:
            why = error.strerror if isinstance(error, OSError) else error.message
            terminal.error(f"The result of {item.name} was not written: {why}")
            is_whole = False
    return is_whole


async def _send_folder(client: AsyncClient, folder: Path, user: str | None) -> list[Json]:
    names = sorted(_inputs(folder))
    if not names:
        raise RequestError(f"{folder} holds no files.")
    if sum(_ENTRY_BYTES + 2 * len(json.dumps(name)) for name in names) > MAX_BODY_BYTES:
        raise RequestError(f"{len(names):,} files are too many to send. Split them, or use S3.")
    items: list[Json] = []
    with terminal.bar("Sending") as show:
        for start in range(0, len(names), _AT_ONCE):
            show(start, len(names))
            some = names[start : start + _AT_ONCE]
            items += await asyncio.gather(*(_item(client, folder, it, user) for it in some))
    return items


def _inputs(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder, onerror=_unlisted):
        folders[:] = [it for it in folders if not it.startswith(".")]
        for name in files:
            if not (
                name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES or is_result(name)
            ):
                yield Path(parent, name).relative_to(folder).as_posix()


def _unlisted(error: OSError) -> None:
    raise RequestError(f"{error.filename} can't be read: {error.strerror}.")


async def _item(client: AsyncClient, folder: Path, name: str, user: str | None) -> Json:
    try:
        data = _read(file := folder / name, MAX_BYTES)
    except RequestError as error:
        return {"name": name, "problem": error.message}
    upload = await client.attachments.upload(data, user=user)
    return {"name": name, "attachments": [{"name": file.name, "upload": upload}]}


def _read(file: Path, most: float = float("inf")) -> bytes:
    try:
        # A named pipe also has size 0, and reading it could block forever.
        if not (size := file.stat().st_size):
            raise RequestError(f"{file.name} is empty.")
        if size > most:
            raise RequestError(f"{file.name} is over {most:,} bytes.")
        return file.read_bytes()
    except OSError as error:
        raise RequestError(f"{file.name} can't be read: {error.strerror}.") from None


def _write(folder: Path, name: str, output: Any) -> None:
    file = folder / result_name(check_relative(name))
    if not file.parent.resolve().is_relative_to(folder):
        raise RequestError(f"Its place is outside {folder}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}")
    try:
        draft.write_text(json.dumps(output, ensure_ascii=False, indent=2) + "\n", "utf-8")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
