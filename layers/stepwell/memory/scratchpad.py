"""A run's scratchpad: named notes that all of its agents and branches share.

Writes are only appended, and a note's text is the result of applying them in order, so parallel
writes lose nothing. A strategy's write is visible during its own step, and afterwards only if the
journal records it. A step that redoes the work of a crashed step therefore does not see that step's
last writes.
"""

from stepwell.store.database import Scope
from stepwell.text import clean

MAX_NAME = 100
MAX_TEXT = 100_000

_WRITE = """
    INSERT INTO notes (run, key, token, name, text, append)
    SELECT id, %s, CASE WHEN %s THEN token END, %s, %s, %s FROM runs WHERE id = %s RETURNING n
"""
_WRITES = """
    SELECT name, text, append FROM notes JOIN runs ON runs.id = run
    WHERE run = %s AND (notes.token IS NULL OR notes.token = runs.token AND stepping OR EXISTS (
        SELECT FROM journal
        WHERE (journal.run, journal.key) = (notes.run, notes.key)
            AND outcome -> 'value' ->> 'note' = notes.n::text
    ))
    ORDER BY n
"""


def check(name: str, text: str) -> None:
    if not 0 < len(clean(name).strip()) <= MAX_NAME:
        raise ValueError(f"A note's name must have 1 to {MAX_NAME} characters.")
    if len(text) > MAX_TEXT:
        raise ValueError(f"Write at most {MAX_TEXT} characters of a note at a time.")


async def write(
    scope: Scope, run: str, key: str, name: str, text: str, *, append: bool, in_step: bool
) -> dict[str, int]:
    """Store a write. Return the value that a step must journal under `key` to make it last."""
    note = clean(name).strip(), clean(text), append
    return {"note": await scope.value(_WRITE, key, in_step, *note, run)}


async def read(scope: Scope, run: str) -> dict[str, str]:
    notes: dict[str, list[str]] = {}
    for row in await scope.rows(_WRITES, run):
        lines = notes.setdefault(row["name"], [])
        if not row["append"]:
            lines.clear()
        if row["text"]:
            lines.append(row["text"])
    return {name: "\n".join(lines) for name, lines in notes.items() if lines}
