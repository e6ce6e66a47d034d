"""Sends notifications to channels, and writes the results of S3 triggers to S3.

These destinations subscribe to no events. They receive only deliveries that are addressed to them.
"""

import json
from contextlib import suppress

from pydantic import Field

from stepwell.delivery import destinations
from stepwell.delivery.attempts import Outcome, Sender
from stepwell.delivery.destinations import Destination
from stepwell.delivery.notice_formats import path_of, render_notice, request_for
from stepwell.errors import ProjectError, Unavailable
from stepwell.host import FileStore, Notice, NoticeRefused, Notifier
from stepwell.project.config import ProjectConfig
from stepwell.project.sections.attachments import split_s3
from stepwell.project.sections.notify import Channel
from stepwell.project.sections.webhooks import Audience, EventType
from stepwell.runs.outbox import channel_destination, results_destination
from stepwell.runs.platform import Platform
from stepwell.store.database import SHARED, Scope
from stepwell.text import Json

CHANNEL, RESULTS = "channel", "results"


class _Addressee(Audience):
    events: list[EventType] = Field(default=[])
    tenants: list[str]


async def sync(platform: Platform, config: ProjectConfig) -> None:
    """Make the stored channel and result destinations match stepwell.yaml."""
    channels = {channel_destination(name): it for name, it in config.channels.items()}
    filing = [name for name, it in config.triggers.items() if it.s3 and it.s3.write_results]
    async with platform.database.tenant(SHARED).transaction() as tx:
        await _keep_only(tx, CHANNEL, {name: it.model_dump() for name, it in channels.items()})
        await _keep_only(tx, RESULTS, {results_destination(name): {} for name in filing})


async def _keep_only(tx: Scope, kind: str, wanted: dict[str, Json]) -> None:
    if gone := {it.name for it in await destinations.of_kind(tx, kind)} - wanted.keys():
        await destinations.remove(tx, gone)
    for name, settings in wanted.items():
        addressee = _Addressee(tenants=settings.get("tenants", []))
        await destinations.put(tx, name, kind, addressee, settings, None)


async def send_notice(platform: Platform, to: Destination, event: str, payload: Json) -> Outcome:
    channel, notice = Channel.model_validate(to.settings), render_notice(payload)
    link = await _api_url(platform.host) + path_of(payload)
    request = request_for(channel, notice, link)
    try:
        await platform.host.send_notice(
            Notice(event, to.name.partition(".")[2], channel.kind, request, channel.slack)
        )
    except NoticeRefused as refusal:
        return Outcome(str(refusal), refusal.status, refusal.retry_after)
    return Outcome()


async def write_result(platform: Platform, to: Destination, event: str, payload: Json) -> Outcome:
    """Write a run's output to S3, unless its source object has been replaced.

    Runs end in any order, so an older version's result could otherwise overwrite a newer one's.
    """
    text = json.dumps(payload["output"], ensure_ascii=False, indent=2) + "\n"
    try:
        if await _is_replaced(platform.host, payload["source"]):
            return Outcome("It was not written, since its file has been replaced.", is_final=True)
        await platform.host.put_s3(*split_s3(payload["uri"]), text.encode())
    except Unavailable as error:
        return Outcome(error.message)
    return Outcome()


async def _is_replaced(host: FileStore, source: Json) -> bool:
    found = await host.list_s3(source["bucket"], source["key"])
    if not source["etag"] or not found or found[0]["key"] != source["key"]:
        return False
    return bool(found[0]["etag"].strip('"') != source["etag"].strip('"'))


async def _api_url(host: Notifier) -> str:
    with suppress(ProjectError):  # A local host may serve no API.
        return (await host.api_url()).rstrip("/")
    return ""


SENDERS: dict[str, Sender] = {CHANNEL: send_notice, RESULTS: write_result}
