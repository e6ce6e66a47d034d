"""Turns the file parts of a remote agent's answer into files that the run keeps."""

import asyncio
import base64
from collections.abc import Sequence
from contextlib import suppress

from stepwell.errors import LoginNeeded, StepwellError, ToolError
from stepwell.files import File, extension_of
from stepwell.host import ToolboxLost
from stepwell.project.sections.attachments import MAX_BYTES
from stepwell.tools.a2a.remote import Remote
from stepwell.tools.a2a.wire import Part
from stepwell.tools.files import MAX_FILES


async def collect(remote: Remote, parts: Sequence[Part]) -> tuple[list[File], list[str]]:
    """Return the files of these parts, and a line for the model about each that was not kept.

    The remote task has already ended, so a file that can't be fetched does not fail the call.
    """
    files: list[File] = []
    problems: list[str] = []
    deadline = asyncio.get_running_loop().time() + remote.agent.timeout
    for number, part in enumerate(parts[:MAX_FILES], start=1):
        room = MAX_BYTES - sum(len(file.data) for file in files)
        try:
            async with asyncio.timeout_at(deadline):
                files.append(await _file(remote, part, number=number, room=room))
        except TimeoutError:
            problems.append(f"[A file was not fetched in time: {part.facts}]")
        except (StepwellError, ToolboxLost, LoginNeeded) as error:
            problems.append(f"[A file was not kept: {part.facts}. {error}]")
    if len(parts) > MAX_FILES:
        problems.append(f"[Only the first {MAX_FILES} of {len(parts)} files were kept.]")
    return files, problems


async def _file(remote: Remote, part: Part, *, number: int, room: int) -> File:
    media_type, url = part.media_type, part.url or ""
    if part.raw is not None:
        data = _decoded(part.raw)
    elif part.is_inline:
        label, _, content = url.removeprefix("data:").partition(";base64,")
        data, media_type = _decoded(content or url), media_type or label
    else:
        reply = await remote.download(url, most=room + 1)
        data, media_type = reply.body, media_type or reply.media_type
    if len(data) > room:
        raise ToolError(f"It brings the answer's files to over {MAX_BYTES:,} bytes.")
    with suppress(UnicodeDecodeError):
        data = remote.redacted(data.decode()).encode()
    name = remote.redacted(part.filename) or f"file-{number}{extension_of(media_type)}"
    return File(name=name, data=data, media_type=media_type or None)


def _decoded(text: str) -> bytes:
    """Decode base64 as protobuf's JSON allows it: in either alphabet, with or without padding."""
    standard = text.replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(standard + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise ToolError("Its content is not base64.") from None
