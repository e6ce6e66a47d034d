"""Turns an HTTP response into a tool's result, redacting any secret that the server repeats."""

from collections.abc import Iterable

from stepwell.host import ToolboxLost
from stepwell.redaction import redact
from stepwell.text import clean
from stepwell.tools.http.exchange import Reply
from stepwell.tools.spec import ToolResult

_GATEWAY_GAVE_UP = (502, 504)  # The server behind the gateway may still have done the work.


def result_of(reply: Reply, secrets: Iterable[str | None]) -> ToolResult:
    head = reply.head
    if head.status_code in _GATEWAY_GAVE_UP:
        raise ToolboxLost(f"{head.url.host} answered {reply.status}")
    text = reply.text
    if not (head.is_success and text.strip()):
        told = [
            f"{it}: {head.headers[it]}" for it in ("Location", "Retry-After") if it in head.headers
        ]
        text = "\n".join([reply.status, *told, text]).strip()
    is_done = head.is_success or head.status_code == 303  # See Other reports a success.
    return ToolResult(clean(redact(text, secrets)), is_error=not is_done)
