"""Puts attachments into a prompt.

Each goes in the best form that the model accepts and has room for: the file itself, or else its
text, or else a note that names it. A table that does not fit is described, and is never cut.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepwell.models.failures import Cause, Failure
from stepwell.models.messages import Attachment
from stepwell.models.prices import Terms
from stepwell.models.prompt import composition, images
from stepwell.models.prompt.composition import BYTES_PER_TOKEN, Prompt
from stepwell.models.prompt.fitting import encode
from stepwell.models.prompt.marks import MARK, marked
from stepwell.models.prompt.transcript import is_result
from stepwell.models.request import Request
from stepwell.text import Json

# The share of the prompt's room that the current turn's attachments may take.
OWN_SHARE = 0.75
# Earlier turns' attachments are added only while all attachments together stay within this share.
EARLIER_SHARE = 0.5
MAX_PDF_PAGES = 100  # Anthropic's limit, which is the lowest.
# How many files of each kind Bedrock's Converse API takes in one message.
BEDROCK_FILES = {"application": 5, "image": 20}
PAGE_TOKENS = 3000  # Providers count both a picture of each page and its text.

_GONE = "[An earlier attachment is no longer shown.]"
_CUT = "\n[The rest of this file was cut to fit the context window.]"
_ONLY_A_SAMPLE = (
    "[This table is too long to show. Below are its columns, its size and a sample of its rows. "
    "Do not count, total or search the sample as if it were the whole table. If you have a tool "
    "that can read files, use it on the file {name}. If you have none that can read it, tell the "
    "user that you have seen only a sample.]\n"
)
_LEAST_BYTES = 200
_FORMATS = {"audio/mpeg": "mp3", "audio/mp4": "m4a"}


@dataclass(frozen=True)
class _Form:
    """One way to show an attachment: some text, which may introduce the file itself."""

    text: str
    file: Json | None = None
    file_tokens: int = 0

    @property
    def tokens(self) -> int:
        return len(encode(self.text)) // BYTES_PER_TOKEN + self.file_tokens


def suited(request: Request, terms: Terms, model: str) -> Request:
    """Drop the files that this model does not accept. Raises Failure if the turn needs one."""
    if not request.attachments:
        return request
    request = replace(request, attachments=[_suited(it, terms) for it in request.attachments])
    return _within_counts(request, BEDROCK_FILES) if model.startswith("bedrock/") else request


def plainer(request: Request) -> Request | None:
    """Return the request with only the files that the turn can't do without.

    This is for a provider that has refused the request. The result is None if no file can be
    dropped.
    """
    kept = [it if _is_needed(it) else replace(it, data=None) for it in request.attachments]
    return None if kept == list(request.attachments) else replace(request, attachments=kept)


def compose(request: Request, model: str, room: float) -> Prompt:
    """Do as `composition.compose` does, and replace each attachment's mark with its content."""
    if not request.attachments:
        return composition.compose(request, model, room)
    forms = _forms(request.attachments, room)
    base = composition.compose(
        request, model, max(0, room - sum(it.tokens for it in forms.values()))
    )
    unsent = dict(forms)
    messages = [_filled(message, unsent) for message in base.messages]
    sent = sum(form.tokens for id, form in forms.items() if id not in unsent)
    return replace(base, messages=messages, tokens=base.tokens + sent)


def tokens(attachments: Sequence[Attachment]) -> int:
    """Return the tokens that these attachments take if there is room for all of them."""
    return sum(_form(it, math.inf).tokens for it in attachments)


def _is_needed(attachment: Attachment) -> bool:
    """Whether the file came with this turn, and the model has no other way to read it."""
    is_for_a_tool = attachment.by_tool or attachment.for_tools
    return attachment.own and attachment.text is None and not is_for_a_tool


def _suited(attachment: Attachment, terms: Terms) -> Attachment:
    kind = attachment.media_type.partition("/")[0]
    setting = {"image": "images", "audio": "audio"}.get(kind, "pdfs")
    if getattr(terms, setting):
        return attachment
    if not _is_needed(attachment):
        return replace(attachment, data=None)
    raise Failure(
        Cause.REJECTED,
        f"it can't take the attachment {attachment.name} ({attachment.media_type}). Use a model "
        f"that can, or if this one does, set `{setting}: true` on it. {attachment.problem or ''}"
        f"{'Or give the agent the tool `transcribe`.' if kind == 'audio' else ''}".strip(),
        free=True,
    )


def _within_counts(request: Request, limits: dict[str, int]) -> Request:
    """Send as text the files that exceed the limit on files in one message.

    Files that have no text are the first to be kept as files. Each turn is counted by itself, so a
    file has the same form in every later request.
    """
    files = {it.id: it for it in request.attachments if it.data}
    excess: list[Attachment] = []
    for turn in (*request.history, request.messages):
        attached = [files[id] for id in dict.fromkeys(marked(turn)) if id in files]
        attached.sort(key=lambda it: it.text is not None)
        for kind, limit in limits.items():
            over = [it for it in attached if it.media_type.startswith(f"{kind}/")][limit:]
            if over and _is_needed(over[0]):
                raise Failure(
                    Cause.REJECTED,
                    f"it takes {limit} files like {over[0].name} in one message, and that file "
                    "has no text to send in its place. Attach fewer, or use another model.",
                    free=True,
                )
            excess += over
    as_text = {it.id for it in excess}
    kept = [replace(it, data=None) if it.id in as_text else it for it in request.attachments]
    return replace(request, attachments=kept)


def _forms(attachments: Sequence[Attachment], room: float) -> dict[str, _Form]:
    """Choose each attachment's form. This turn's files share their room equally, smallest first."""
    forms: dict[str, _Form] = {}
    own = sorted((it for it in attachments if it.own), key=lambda it: len(it.text or ""))
    used = 0
    for done, it in enumerate(own):
        forms[it.id] = _form(it, (room * OWN_SHARE - used) / (len(own) - done))
        used += forms[it.id].tokens
    for it in (it for it in attachments if not it.own):
        forms[it.id] = _form(it, room * EARLIER_SHARE - used)
        used += forms[it.id].tokens
    return forms


def _form(attachment: Attachment, room: float) -> _Form:
    """Return the attachment as the file itself, as its text, or as a note that names it.

    The file is sent if it fits in `room` tokens. It is also sent, whatever its size, if it came
    with this turn and the model has no other way to read it. Text is cut to about `room` tokens,
    except that a table is replaced by its description.
    """
    name = json.dumps(attachment.name, ensure_ascii=False)
    if attachment.data:
        whole = _Form(f"[Attached: {name}]", _part(attachment), _tokens(attachment))
        fits = whole.tokens <= room and (attachment.pages or 0) <= MAX_PDF_PAGES
        if fits or _is_needed(attachment):
            return whole
    if attachment.text is not None:
        text = _within(attachment.text, room)
        if attachment.description and (not text or text != attachment.text):
            warning = _ONLY_A_SAMPLE.format(name=name)
            text = warning + _within(attachment.description, room - len(warning) / BYTES_PER_TOKEN)
        text = text.replace("</attachment", "<\\/attachment")
        return _Form(f"<attachment name={name}>\n{text}\n</attachment>")
    if attachment.for_tools and not attachment.by_tool:
        what = f"{name}, {attachment.media_type}, {attachment.size:,} bytes"
        return _Form(f"[Attached: {what}. It is not shown, but a tool can read it by this name.]")
    how = "Use the tool `transcribe` to read it" if attachment.by_tool else "It is not shown"
    return _Form(f"[Attached: {name}, {attachment.media_type}. {how}.]")


def _within(text: str, room: float) -> str:
    size, allowed = len(encode(text)), max(_LEAST_BYTES, room * BYTES_PER_TOKEN)
    return text if size <= allowed else text[: int(len(text) * allowed / size)] + _CUT


def _part(attachment: Attachment) -> Json:
    kind, _, subtype = attachment.media_type.partition("/")
    if kind == "audio":
        format = _FORMATS.get(attachment.media_type, subtype)
        return {"type": "input_audio", "input_audio": {"data": attachment.data, "format": format}}
    url = f"data:{attachment.media_type};base64,{attachment.data}"
    if kind == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": attachment.name, "file_data": url}}


def _tokens(attachment: Attachment) -> int:
    """Estimate a file's tokens. Audio is counted at 32 a second and a low bit rate, to err high."""
    if attachment.media_type.startswith("audio/"):
        bytes_per_second = 16_000 if attachment.media_type == "audio/wav" else 4000
        return math.ceil(len(attachment.data or "") * 3 / 4 / bytes_per_second * 32)
    return attachment.pages * PAGE_TOKENS if attachment.pages else images.TOKENS


def _filled(message: Json, unsent: dict[str, _Form]) -> Json:
    """Replace the marks in a user's message with their forms, which are taken out of `unsent`."""
    content = message["content"]
    if message["role"] != "user" or is_result(message) or not isinstance(content, str):
        return message
    pieces = MARK.split(content)  # Text and ids alternate in this list.
    parts: list[Json] = []
    text = pieces[0]
    for id, after in zip(pieces[1::2], pieces[2::2], strict=True):
        form = unsent.pop(id, _Form(_GONE))
        text += form.text
        if form.file:
            parts += [{"type": "text", "text": text.strip()}, form.file]
            text = ""
        text += after
    if parts and text.strip():
        parts.append({"type": "text", "text": text.strip()})
    return {**message, "content": parts or text}
