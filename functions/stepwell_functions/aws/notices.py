"""One attempt at Slack, SES or SNS. Whatever goes wrong is a refusal, for a delivery to retry."""

import asyncio
import time

import httpx

from stepwell.delivery.attempts import ATTEMPT_SECONDS
from stepwell.delivery.webhook_sender import retry_after
from stepwell.host import Notice, NoticeRefused
from stepwell.text import Json
from stepwell_functions.aws.services import AwsError, call


async def send_through_aws(notice: Notice) -> None:
    try:
        if notice.kind == "email":
            await call("ses", "send_email", **notice.request)
        else:
            await call("sns", "publish", **notice.request)
    except AwsError as error:
        raise NoticeRefused(error.message) from None


async def post_to_slack(url: str, body: Json) -> None:
    """The URL is a secret. A client would log it, and an error's words may quote it."""
    try:
        async with asyncio.timeout(ATTEMPT_SECONDS), httpx.AsyncHTTPTransport() as transport:
            reply = await transport.handle_async_request(httpx.Request("POST", url, json=body))
            await reply.aclose()
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise NoticeRefused(f"Slack was not reached: {type(error).__name__}.") from None
    if not reply.is_success:
        wait = retry_after(reply.headers, time.time())
        raise NoticeRefused(f"Slack answered {reply.status_code}.", reply.status_code, wait)
