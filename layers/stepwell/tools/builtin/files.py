"""Tools for the session's workspace."""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.files import ZIP
from stepwell.store.database import Scope
from stepwell.tools.invocation import Invocation
from stepwell.tools.python import tool
from stepwell.tools.receipts import once
from stepwell.tools.workspace import MAX_FILE_BYTES, Workspace, check_size, normalise

Count = Annotated[int, Field(ge=1)]
# An attachment may have millions of lines, so they are matched one at a time.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@tool(idempotent=True)
async def list_files(call: Invocation) -> str:
    """List the files in this conversation's workspace, with their sizes."""
    files = await Workspace.of(call.scope, call).files()
    lines = [f"{file.path} ({file.size} bytes)" for file in files.values()]
    return "\n".join(lines) or "The workspace is empty."


@tool(idempotent=True)
async def read_file(
    path: str, call: Invocation, start_line: Count = 1, lines: Count | None = None
) -> str:
    """Read a text file from the workspace. An attached workbook is read as CSV.

    Args:
        path: Such as notes/plan.md.
        start_line: The first line to read.
        lines: How many to read. All by default.
    """
    text = _text(path, await _content(Workspace.of(call.scope, call), normalise(path)))
    chosen, count = bytearray(), 0
    for count, line in enumerate(_LINE.finditer(text.removeprefix("\ufeff")), 1):
        if count >= start_line + (lines or len(text)):
            break
        if count >= start_line:
            chosen += line[0].encode()
        if len(chosen) > MAX_FILE_BYTES:
            raise ToolError(f"That is over {MAX_FILE_BYTES:,} bytes of text. Ask for fewer lines.")
    if 0 < count < start_line:
        raise ToolError(f"{path!r} ends at line {count}.")
    return chosen.decode() or "[The file is empty.]"


@tool(idempotent=True)
async def write_file(path: str, content: str, call: Invocation) -> str:
    """Write a text file of up to 2 MB to the workspace, replacing any of that name.

    Args:
        path: Such as notes/plan.md. Folders need not exist.
        content: The whole text.
    """
    path, data = normalise(path), content.encode()

    async def write(tx: Scope) -> str:
        await Workspace.of(tx, call).save({path: data})
        return f"Wrote {path} ({len(data)} bytes)."

    return await once(call, write)


@tool(idempotent=True)
async def edit_file(
    path: str,
    old_text: Annotated[str, Field(min_length=1)],
    new_text: str,
    call: Invocation,
    replace_all: bool = False,
) -> str:
    """Replace a piece of a text file in the workspace.

    Args:
        path: Such as notes/plan.md.
        old_text: Exactly as it is in the file, and long enough to occur only once.
        new_text: What takes its place.
        replace_all: Replace it wherever it occurs.
    """
    path = normalise(path)

    async def edit(tx: Scope) -> str:
        workspace = await Workspace.of(tx, call).lock()
        text = _text(path, await workspace.read(path))
        old, new = _with_endings_of(text, old_text), _with_endings_of(text, new_text)
        _check_match(text, old, replace_all)
        check_size(path, len(text.encode()) + text.count(old) * _growth(old, new))
        await workspace.save({path: text.replace(old, new).encode()})
        return f"Edited {path} ({text.count(old)} replaced)."

    return await once(call, edit)


async def _content(workspace: Workspace, path: str) -> bytes:
    """Return a file's content, or a CSV copy if the path names one or names a workbook."""
    content = await workspace.find(path)
    if content is not None and not content.startswith(ZIP):
        return content
    copies = await workspace.csv_copies(path)
    if len(copies) > 1:
        raise ToolError(f"Read this workbook by the paths of its CSV files: {', '.join(copies)}")
    return next(iter(copies.values())) if copies else await workspace.read(path)


def _text(path: str, content: bytes) -> str:
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            return content.decode()
    raise ToolError(f"{path!r} is not UTF-8 text. It is binary, or saved in another encoding.")


def _with_endings_of(text: str, piece: str) -> str:
    """Give `piece` Windows line endings if all the lines of `text` have them."""
    from_windows = text.count("\r\n") == text.count("\n") > 0
    return piece.replace("\r\n", "\n").replace("\n", "\r\n") if from_windows else piece


def _check_match(text: str, old: str, several: bool) -> None:
    if old not in text:
        raise ToolError("old_text is not in the file. Read the file, and copy the text exactly.")
    if not several and text.find(old) != text.rfind(old):
        raise ToolError("old_text occurs more than once. Give more of it, or set replace_all.")


def _growth(old: str, new: str) -> int:
    """Return the bytes that one replacement adds.

    The size is checked before editing, since many replacements could exhaust memory.
    """
    return len(new.encode()) - len(old.encode())
