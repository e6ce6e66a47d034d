"""Records which facts or passages a tool's result quotes, since they may be deleted later."""

from stepwell.memory.turns import Note
from stepwell.store.database import Scope, as_json
from stepwell.store.holds import hold_run

_RECORD = """
    INSERT INTO quotations (run, key, note) VALUES (%s, %s, %s)
    ON CONFLICT (run, key) DO UPDATE SET note = excluded.note
"""


async def record_quotation(scope: Scope, *, run: str, key: str, note: Note) -> None:
    """`note.text` is the part of the call's result that quotes `note.items`."""
    if note.items:
        async with scope.transaction() as tx:
            await hold_run(tx, run)
            await tx.rows(_RECORD, run, key, as_json(note.stored()))
