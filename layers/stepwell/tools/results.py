"""Long tool results.

The model is shown the start of one, and `READ_RESULT` pages through the rest.
"""

from collections.abc import Iterable

from stepwell.errors import ToolError
from stepwell.models.messages import Message, ToolMessage
from stepwell.models.prompt.paging import NOTE_END, READER_DESCRIPTION, READER_NAME, page_note
from stepwell.store.database import Scope
from stepwell.tools.context import ToolContext
from stepwell.tools.spec import PREVIEW_CHARACTERS, ToolResult, ToolSpec

_PAGE = PREVIEW_CHARACTERS - 200  # Leaves room for the note.

_STORED = """
    SELECT substr(content, %(offset)s::int + 1, %(page)s) AS text, length(content)
    FROM results JOIN runs ON runs.id = run
    WHERE run = %(run)s AND key = %(key)s AND user_id = %(user)s AND session = %(session)s
"""
# A result that was cut to fit the context window is read from the journal, by its call's id.
_JOURNALED = """
    SELECT substr(content, %(offset)s::int + 1, %(page)s) AS text, length(content)
    FROM runs, LATERAL (
        SELECT outcome ->> 'content' AS content FROM journal
        WHERE run = runs.id AND kind IN ('tool', 'event') AND outcome ->> 'call_id' = %(call)s
        ORDER BY n DESC LIMIT 1
    ) AS result
    WHERE user_id = %(user)s AND session = %(session)s ORDER BY turn DESC LIMIT 1
"""

READ_RESULT = ToolSpec(
    name=READER_NAME,
    description=READER_DESCRIPTION,
    parameters={
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "As given at the end of the result."},
            "offset": {"type": "integer", "minimum": 0, "maximum": 2**30},
        },
        "required": ["id", "offset"],
        "additionalProperties": False,
    },
    idempotent=True,
)


def preview(content: str, run: str, key: str) -> str:
    """Return a result whole if it is short, or else its first page and a note on how to read on."""
    if len(content) <= PREVIEW_CHARACTERS:
        return content
    return _page(content[:_PAGE], f"{run}/{key}", 0, len(content))


def has_previews(messages: Iterable[Message]) -> bool:
    return any(isinstance(m, ToolMessage) and m.content.endswith(NOTE_END) for m in messages)


async def read_result(scope: Scope, caller: ToolContext, id: str, offset: int) -> ToolResult:
    """Return one page of a result from the caller's own session."""
    run, _, key = id.partition("/")
    found = await scope.row(
        _STORED if key else _JOURNALED,
        run=run,
        key=key,
        call=id,
        offset=offset,
        page=_PAGE,
        user=caller.user or "",
        session=caller.session,
    )
    if not found:
        raise ToolError(f"There is no result {id!r} in this session.")
    if offset >= found["length"]:
        raise ToolError(f"That result has only {found['length']} characters.")
    return ToolResult(_page(found["text"], id, int(offset), found["length"]))


def _page(text: str, id: str, offset: int, length: int) -> str:
    if (end := offset + len(text)) == length:
        return text
    return text + page_note(id, start=offset, end=end, length=length)
