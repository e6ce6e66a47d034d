"""The `run_python` tool. Its code works on copies of files, and all changes are saved or none."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.files import ZIP, File
from stepwell.memory.attachments.store import keep_made
from stepwell.models.prompt.images import read_image
from stepwell.store.database import Scope
from stepwell.tools.files import joined, mention, tidied
from stepwell.tools.invocation import Invocation
from stepwell.tools.python import tool
from stepwell.tools.receipts import earlier_result, once
from stepwell.tools.sandbox import LIMITS, Execution, execute
from stepwell.tools.workspace import Workspace, normalise

MAX_TRIES = 5


class _Overtaken(Exception):
    """Another call changed a file after this call had read it."""


@tool(idempotent=True, timeout=180)
async def run_python(
    code: Annotated[str, Field(max_length=100_000)],
    call: Invocation,
    files: Annotated[list[str], Field(max_length=LIMITS["files"])] | None = None,
) -> str:
    """Run Python in a sandbox, and get what it prints and the value of its last expression.

    It is a subset of Python. There is no yield or del, no property, classmethod or staticmethod,
    and no subclassing of built-in types or exceptions. There are no packages such as numpy or
    pandas, and only these modules, some of them in part: asyncio, base64, bisect, collections,
    copy, csv, dataclasses, datetime, decimal, fnmatch, functools, hashlib, itertools, json, math,
    os, pathlib, random, re, statistics, sys, time, tomllib, typing, unicodedata.
    Text files are always UTF-8. Each write is slow, so write a long file in one piece.
    It has no network, and no variable survives a call. It may take 10 seconds and 128 MB, print
    100 kB and hold 4 MB of files. If it ends without an error, the files that it wrote or deleted
    are changed in the workspace, and the user gets those that it wrote.
    An attached workbook such as a.xlsx is given as a folder, with a.xlsx/SHEET.csv for each sheet.

    Args:
        code: The program.
        files: The workspace files that it needs to read or change. It sees no others.
    """
    if (result := await earlier_result(call)) is not None:
        return result
    paths = {normalise(path) for path in files or ()}
    for _ in range(MAX_TRIES):
        with suppress(_Overtaken):
            return await _run(call, code, await _gather(Workspace.of(call.scope, call), paths))
    raise ToolError("Other calls kept changing these files, so nothing was saved. Try again.")


async def _gather(workspace: Workspace, paths: set[str]) -> dict[str, bytes]:
    given: dict[str, bytes] = {}
    limit = LIMITS["file_bytes"]
    for path in sorted(paths):
        content = await workspace.find(path)
        is_usable = content is not None and len(content) <= limit and not content.startswith(ZIP)
        copies = {} if is_usable else await workspace.csv_copies(path)
        given |= copies or {path: await workspace.read(path) if content is None else content}
        if len(given) > LIMITS["files"] or sum(map(len, given.values())) > limit:
            advice = f" {path!r} is in these files: {', '.join(copies)}" if len(copies) > 1 else ""
            raise ToolError(
                f"A call takes {LIMITS['files']} files of {limit:,} bytes in all, and these are "
                f"more. Give fewer at a time.{advice}"
            )
    return given


async def _run(call: Invocation, code: str, given: Mapping[str, bytes]) -> str:
    ran = await execute(call.host, code, given)
    if ran.error is not None:
        raise ToolError(_lines(_start_of(ran.output), ran.traceback))
    if not ran.files:
        return _lines(ran.output, ran.value) or "[The code ran, and printed nothing.]"
    return await once(call, partial(_save, call, given, ran))


async def _save(call: Invocation, given: Mapping[str, bytes], ran: Execution, tx: Scope) -> str:
    workspace = await Workspace.of(tx, call).lock()
    changes = {normalise(path): content for path, content in ran.files.items()}
    for path, content in changes.items():
        current = await workspace.find(path)
        if path in given and current is None and await workspace.csv_copies(path):
            raise ToolError(f"Nothing was saved: {path!r} is read-only. Write to another path.")
        if path in given and current != given[path]:
            raise _Overtaken
        if path not in given and current not in (None, content):
            raise ToolError(f"Nothing was saved: {path!r} exists. To change it, list it in files.")
    await workspace.save(changes)
    made = [tidied(_file(path, data)) for path, data in sorted(changes.items()) if data is not None]
    await keep_made(tx, call.run, made, call=call.key, in_workspace=False)
    text = _lines(ran.output, ran.value, *(_note(*change) for change in sorted(changes.items())))
    return joined(text, [mention(file) for file in made if read_image(file.data)])


def _file(path: str, data: bytes) -> File:
    return File(path.rpartition("/")[2], data)


def _note(path: str, content: bytes | None) -> str:
    return f"[Deleted {path}.]" if content is None else f"[Saved {path} ({len(content)} bytes).]"


def _start_of(output: str) -> str:
    """Shorten the output, so that the error after it is within the preview that the model sees."""
    return output if len(output) <= 8000 else f"{output[:8000]}\n[The output is cut here.]"


def _lines(*parts: str | None) -> str:
    return "\n".join(part.removesuffix("\n") for part in parts if part)
