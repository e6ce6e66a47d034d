"""Builds the local model's prompts from examples, since a tiny model ignores instructions.

The fixed examples mention no real tool. Examples for a user's tools are made from the tools' own
descriptions. The parts that change least come first, so that the engine's prefix cache covers them.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from stepwell_infra.local.model.engine import Chat
from stepwell_infra.local.model.request import Function, Schema, Turn

# These are the words of intents that need no tool.
NO_TOOL = "greeting hello goodbye thanks small talk general question help"

_INTENTS_BEFORE = [("Hi there!", "greeting"), ("Who wrote Hamlet?", "general_question")]
_INTENTS_AFTER = [
    ("Can you put on some jazz?", "play_music"),
    ("Great, thank you", "thanks"),
    ("Is the 9:15 train late?", "train_delays"),
    ("What's your name?", "small_talk"),
]
_ARGUMENTS = """\
Function: renew_book
book_id: The book's number.
Request: Can I keep ZX481 for longer?
Arguments: {"book_id": "ZX481"}

Function: resize
Request: Make it 640 by 75
Arguments: {"width": 640, "height": 75}

"""
_ANSWERS = [
    Turn(
        "How warm is it in Oslo?",
        results=["city: Oslo\ncelsius: 14\nwind: 3"],
        answer="It is 14 degrees Celsius in Oslo.",
    ),
    Turn(
        "Play song 12",
        results=["Error: There is no song 12."],
        answer="There is no song 12.",
    ),
    Turn(
        "Can I keep book ZX481?",
        results=["Book ZX481 has been renewed until May."],
        answer="Book ZX481 has been renewed until May.",
    ),
]
_JSON_ANSWERS = [
    Turn("Count the words on page 7", results=["385"], answer='{"words": 385}'),
    Turn("Who has book 19?", results=["Ines has it."], answer='{"borrower": "Ines"}'),
]
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d(:[\d.]+)?(Z|[+-]\d\d:\d\d)?")


def labels(functions: list[Function]) -> dict[str, Function]:
    """Label each tool with its name, dropping a SOURCE__ prefix unless two would then clash."""
    short = [function.name.rpartition("__")[2] for function in functions]
    return {
        name if name and short.count(name) == 1 else function.name: function
        for name, function in zip(short, functions, strict=True)
    }


def intent(tools: dict[str, Function], question: str) -> str:
    described = [(gist(tool.description or label), label) for label, tool in tools.items()]
    named = [(label.replace("_", " ").capitalize() + "?", label) for label in tools]
    examples = [*_INTENTS_BEFORE, *named, *_INTENTS_AFTER, *described]
    shown = "".join(f"Message: {text}\nIntent: {label}\n\n" for text, label in examples)
    return f"{shown}Message: {_line(question)}\nIntent:"


def arguments(label: str, function: Function, turns: list[Turn]) -> str:
    notes = _notes(function.parameters)
    lines = [f"Function: {label}", *(f"{name}: {gist(note)}" for name, note in notes.items())]
    for name, note in notes.items():
        lines += _quoted_examples(name, gist(note))
    lines += [f"Request: {_line(turns[-1].question)}", "Arguments:"]
    return _ARGUMENTS + "".join(_earlier_calls(turns[-3:-1])) + "\n".join(lines)


def answer(instructions: str, turns: list[Turn], schema: Schema | None) -> Chat:
    if schema is not None:
        instructions += f"\n\nReply in JSON with this schema: {json.dumps(schema)}"
    # Earlier turns are left out, or the model would mix their facts with this turn's.
    if turns[-1].results:
        turns = [*(_ANSWERS if schema is None else _JSON_ANSWERS), turns[-1]]
    chat = [{"role": "system", "content": instructions.strip()}] if instructions else []
    for turn in turns[:-1]:
        chat += [_asked(turn), {"role": "assistant", "content": turn.answer}]
    return [*chat, _asked(turns[-1])]


def facts(turn: Turn) -> str:
    return "\n".join(_readable(result) for result in turn.results)


def _asked(turn: Turn) -> dict[str, str]:
    result = f"\n\nResult: {facts(turn)}" if turn.results else ""
    return {"role": "user", "content": turn.question + result}


def _earlier_calls(turns: list[Turn]) -> Iterator[str]:
    """Show earlier calls, so that a request such as "cancel it" can refer to them."""
    for turn in turns:
        for call in turn.calls:
            yield f"Function: {call.name}\nRequest: {_line(turn.question)}\n"
            yield f"Arguments: {call.arguments}\n\n"


def _notes(schema: Schema) -> dict[str, str]:
    properties = schema.get("properties")
    return {
        name: str(parameter["description"])
        for name, parameter in (properties.items() if isinstance(properties, dict) else [])
        if isinstance(parameter, dict) and parameter.get("description")
    }


def _quoted_examples(name: str, note: str) -> Iterator[str]:
    """Turn each value that a description quotes into an example of its format."""
    for value in re.findall(r"""(?<!\w)['"`]([^'"`\s]+)['"`]""", note)[:4]:
        words = value.rpartition("/")[2].replace("_", " ")
        yield f"Request: {words}\nArguments: {json.dumps({name: value})}"


def gist(description: str) -> str:
    """Return the description's first sentence."""
    return re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\n", description.strip())[0][:200].replace("\n", " ")


def _line(text: str) -> str:
    return " ".join(text.split())


def _readable(result: str) -> str:
    """Rewrite JSON as plain lines, which take fewer tokens and are misread less often."""
    try:
        return "\n".join(_lines(json.loads(result), ""))
    except (ValueError, RecursionError):
        return result


def _lines(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _lines(item, f"{path} {key.replace('_', ' ')}".strip())
    elif isinstance(value, list) and value:
        for item in value:
            yield from _lines(item, path)
    else:
        yield f"{path}: {_spoken(value)}" if path else _spoken(value)


def _spoken(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if _TIMESTAMP.fullmatch(value):
        return f"{datetime.fromisoformat(value):%H:%M on %d %B %Y}"
    return value
