"""Which of a journal's entries a new run starts with, and the events that tell of them."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any

from stepwell.errors import RequestError
from stepwell.runs.steps import STEP_KINDS, Line
from stepwell.store.database import Row

Told = tuple[str, dict[str, Any]]
_BAD_REPLIES = ("invalid_output", "content_filtered")
_EVENT_CHARACTERS = 2000  # Of a result, as in `record_outcome`.


def before_step(lines: list[Line], step: int) -> list[Line]:
    if not any(line.n == step and line.kind in STEP_KINDS for line in lines):
        raise RequestError(f"step: this run has no step {step}.", code="unknown_step")
    return [line for line in lines if line.n < step]


def before_failure(
    lines: list[Line], cut: Collection[str], code: str | None, begun: Collection[str] = ()
) -> list[Line]:
    """Without the calls that were cut short, what failed the run, and what came of that.

    A failure stays if a tool call came of it that finished or had `begun`. Else that call might be
    made again under another key, with no word that it may have taken effect.
    """
    lines = [line for line in lines if line.key not in cut]
    calls = [line for line in lines if line.kind == "tool" and not line.error_code]
    calls += [Line(sys.maxsize, key, "tool", {}, {}, datetime.now(UTC)) for key in begun]
    undone = [it for it in _causes(lines, code) if not any(call.follows(it) for call in calls)]
    return [line for line in lines if not any(line is it or line.follows(it) for it in undone)]


def _causes(lines: list[Line], code: str | None) -> list[Line]:
    if code is None:
        return []
    if same := [line for line in lines if line.error_code == code]:
        return same
    if code in _BAD_REPLIES:
        return [line for line in lines if line.kind == "model"][-1:]
    return [line for line in lines if line.error_code]


def _late_result(line: Line) -> dict[str, Any]:
    """The source's event says that the outcome is unknown, but the tool has since returned."""
    content = line.outcome["content"]
    return {
        "content": content[:_EVENT_CHARACTERS],
        "truncated": len(content) > _EVENT_CHARACTERS,
        "is_error": line.outcome["is_error"],
    }


def recap(kept: list[Line], events: list[Row]) -> Iterator[Told]:
    """The source's own events, so that whoever follows the new run hears the whole of it."""
    by_key: dict[str, list[Told]] = defaultdict(list)
    by_call: dict[str, list[Told]] = defaultdict(list)
    for event in events:
        type, data = event["type"], event["data"]
        if "key" in data:
            by_key[str(data["key"])].append((type, data))
        elif type in ("tool.called", "tool.result"):
            by_call[data["id"]].append((type, data))
    spoken = "".join(it["data"]["text"] for it in events if it["type"] == "text.delta")
    for line in kept:
        match line.kind:
            case "model" if line.outcome.get("aloud"):
                if (text := line.outcome["reply"].get("text")) and text in spoken:
                    yield from [("text.delta", {"text": text}), ("text.done", {})]
            case "tool":
                for type, data in by_call.pop(line.outcome.get("call_id", ""), []):
                    is_outdated = line.is_late and type == "tool.result"
                    yield type, (data | _late_result(line) if is_outdated else data)
            case "event":
                yield from by_key[line.key][:1]
            case "abandon" if prefix := line.span.get("name"):  # It ended these served calls.
                for given_up in (it for it in kept if it.key.startswith(prefix)):
                    yield from by_key[given_up.key][1:]
