"""Sends a webhook as one signed POST, under the same network rules as tools' requests.

Redirects are not followed, and the response's body is not kept.
"""

import json
import time

import httpx

from stepwell.delivery.attempts import ATTEMPT_SECONDS, Outcome
from stepwell.delivery.destinations import Destination
from stepwell.delivery.signatures import signed_headers
from stepwell.delivery.webhooks import signing_keys
from stepwell.host import ToolboxLost
from stepwell.project.variables import expand
from stepwell.retries import parse_retry_after
from stepwell.runs.platform import Platform
from stepwell.store.database import SHARED
from stepwell.text import Json
from stepwell.tools.http.exchange import Reply, exchange, guarded


async def send(platform: Platform, to: Destination, event: str, payload: Json) -> Outcome:
    url, body = to.settings["url"], json.dumps(payload, ensure_ascii=False).encode()
    if to.tenant == SHARED:  # Only the project's own URLs may refer to its secrets.
        url = await expand(url, platform.host.secret)
    allow = (await platform.definitions.latest(SHARED)).config.network.allow
    headers = signed_headers(await signing_keys(platform.host, to), event, time.time(), body)
    headers["content-type"] = "application/json"
    try:
        request = httpx.Request("POST", url.strip(), headers=headers, content=body)
        return _outcome(await exchange(request, guarded(allow), ATTEMPT_SECONDS, most=0))
    except httpx.InvalidURL:  # The error's message may quote a secret.
        return Outcome("The webhook's URL is not valid.")
    except ToolboxLost as error:
        return Outcome(f"{error}.")


def _outcome(reply: Reply) -> Outcome:
    head = reply.head
    if head.is_success:
        return Outcome(status=head.status_code)
    advice = " Redirects are not followed." if head.is_redirect else ""
    return Outcome(
        f"The receiver answered {head.status_code}.{advice}",
        head.status_code,
        parse_retry_after(head.headers.get("retry-after")),
        is_gone=head.status_code == 410,
    )
