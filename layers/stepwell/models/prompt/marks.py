"""Marks, the placeholders that stand for attachments in a user's message.

A message holds only the mark, so no journal entry or fingerprint holds a file's bytes.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from stepwell.models.messages import Message, UserMessage

MARK = re.compile(r"\[Attachment (att_[0-9a-v]{24})\]")


def with_marks(text: str, ids: Sequence[str]) -> str:
    """Return the text with a mark for each of these attachments ahead of it."""
    return "\n\n".join(filter(None, [*(f"[Attachment {id}]" for id in ids), text]))


def marked(turn: Iterable[Message]) -> list[str]:
    """The ids of the attachments in a turn, in order."""
    return [id for it in turn if isinstance(it, UserMessage) for id in MARK.findall(it.text)]


def latest(
    batches: Iterable[Sequence[str]], sizes: Mapping[str, int], *, count: float, size: float
) -> list[str]:
    """The ids of the latest files that are within both limits, newest first.

    Dropping a file changes the prompt's prefix. So when a batch passes a limit, older files go
    until half of the limit is free, and the next batches drop nothing.
    """
    kept: dict[str, int] = {}

    def is_within(share: float) -> bool:
        return len(kept) <= count * share and sum(kept.values()) <= size * share

    for batch in batches:
        for id in (id for id in batch if id in sizes):
            kept.pop(id, None)
            kept[id] = sizes[id]
        if is_within(1):
            continue
        for id in list(kept):
            if is_within(1 if id in batch else 0.5):
                break
            del kept[id]
    return list(reversed(kept))
