"""The note that ends a part of a tool's result, and tells the model how to read the rest."""

import re

from stepwell.models.messages import ToolMessage
from stepwell.models.request import Tool

READER_NAME = "read_result"
READER_DESCRIPTION = "Read more of a tool result that was too long to show whole."
NOTE_END = " to read on.]"

_NOTE = re.compile(
    r"\[Characters (?P<start>\d{1,10}) to \d+ of (?P<length>\d{1,10})\. "
    r'Call read_result with id "(?P<id>[\w/.]{1,200})" and offset \d+ to read on\.\]'
)


def is_result_reader(tool: Tool) -> bool:
    """Whether this is the built-in `read_result`, and not a project's tool of the same name."""
    return (tool.name, tool.description) == (READER_NAME, READER_DESCRIPTION)


def page_note(id: str, *, start: int, end: int, length: int) -> str:
    call = f'{READER_NAME} with id "{id}" and offset {end}'
    return f"\n[Characters {start} to {end} of {length}. Call {call}{NOTE_END}"


def note_for_cut(result: ToolMessage, *, kept: int) -> str:
    """The note for a result of which only the first `kept` characters are shown.

    A page of a longer result keeps that result's id. Any other result is known by its call's id.
    """
    text, _, last_line = result.content.rpartition("\n")
    page = _NOTE.fullmatch(last_line)
    if not page:
        return page_note(result.call_id, start=0, end=kept, length=len(result.content))
    start = int(page["start"])
    end = start + min(kept, len(text))
    return page_note(page["id"], start=start, end=end, length=int(page["length"]))
