"""Makes one attempt to send through Slack, SES or SNS. Any failure raises `NoticeRefused`."""

import asyncio

import httpx

from stepwell.delivery.attempts import ATTEMPT_SECONDS
from stepwell.host import Notice, NoticeRefused
from stepwell.retries import parse_retry_after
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
    """Post to Slack's webhook without revealing its URL, which is a secret.

    An httpx client would log the URL, so this uses the transport directly. Errors' messages may
    quote the URL, so only their types are reported.
    """
    try:
        async with asyncio.timeout(ATTEMPT_SECONDS), httpx.AsyncHTTPTransport() as transport:
            reply = await transport.handle_async_request(httpx.Request("POST", url, json=body))
            await reply.aclose()
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise NoticeRefused(f"Slack was not reached: {type(error).__name__}.") from None
    if not reply.is_success:
        wait = parse_retry_after(reply.headers.get("retry-after"))
        raise NoticeRefused(f"Slack answered {reply.status_code}.", reply.status_code, wait)
