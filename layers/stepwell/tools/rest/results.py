"""Turns an HTTP response into a tool's result, redacting any secret that the server repeats."""

from collections.abc import Iterable
from email.message import Message

from stepwell.files import File, extension_of
from stepwell.host import ToolboxLost
from stepwell.project.sections.attachments import MAX_BYTES as MAX_FILE_BYTES
from stepwell.redaction import redact
from stepwell.text import clean
from stepwell.tools.http.exchange import Reply, is_text
from stepwell.tools.spec import ToolResult

_GATEWAY_GAVE_UP = (502, 504)  # The server behind the gateway may still have done the work.


def result_of(reply: Reply, secrets: Iterable[str | None]) -> ToolResult:
    head = reply.head
    if head.status_code in _GATEWAY_GAVE_UP:
        raise ToolboxLost(f"{head.url.host} answered {reply.status}")
    if head.is_success and reply.body and not is_text(head):
        return _as_file(reply, secrets)
    text = reply.text
    if not (head.is_success and text.strip()):
        told = [
            f"{it}: {head.headers[it]}" for it in ("Location", "Retry-After") if it in head.headers
        ]
        text = "\n".join([reply.status, *told, text]).strip()
    is_done = head.is_success or head.status_code == 303  # See Other reports a success.
    return ToolResult(clean(redact(text, secrets)), is_error=not is_done)


def _as_file(reply: Reply, secrets: Iterable[str | None]) -> ToolResult:
    """Return a binary body as a file, under the name that the server gave it."""
    if reply.is_cut:
        problem = f"The request succeeded, but its file is over {MAX_FILE_BYTES:,} bytes."
        return ToolResult(problem, is_error=True)
    headers = Message()
    headers["Content-Disposition"] = reply.head.headers.get("content-disposition", "")
    name = headers.get_filename() or f"response{extension_of(reply.media_type)}"
    return ToolResult("", files=(File(redact(name, secrets), reply.body, reply.media_type),))
