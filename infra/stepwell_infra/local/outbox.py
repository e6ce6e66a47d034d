"""Stands in for Slack, SES and SNS by writing each notification to a file. Nothing is sent."""

import html
import json
from pathlib import Path

from stepwell.host import Notice
from stepwell_functions.runtime import logger

WRITTEN = "Notification written"


def write(folder: Path, notice: Notice) -> None:
    """Write NAME.txt for people and NAME.json with the request. A repeat replaces both."""
    folder.mkdir(exist_ok=True)
    name = f"{notice.event}.{notice.channel}"
    request = json.dumps(notice.request, ensure_ascii=False, indent=2) + "\n"
    for suffix, text in ((".json", request), (".txt", _readable(notice))):
        (draft := folder / f".{name}.draft").write_bytes(text.encode())
        draft.replace(folder / (name + suffix))
    logger.info(WRITTEN, channel=notice.channel, file=str(folder / f"{name}.txt"))


def _readable(notice: Notice) -> str:
    request = notice.request
    if notice.kind == "sns":
        return f"To: {request['TopicArn']}\nSubject: {request['Subject']}\n\n{request['Message']}"
    if notice.kind == "email":
        to, mail = ", ".join(request["Destination"]["ToAddresses"]), request["Message"]
        head = f"From: {request['Source']}\nTo: {to}\nSubject: {mail['Subject']['Data']}"
        return f"{head}\n\n{mail['Body']['Text']['Data']}"
    _, *sections, footer = request["blocks"]
    text = "".join(section["text"]["text"] for section in sections)
    link = footer["elements"][0]["text"]
    return html.unescape(f"To: Slack\nSubject: {request['text']}\n\n{text}\n\n{link}\n")
