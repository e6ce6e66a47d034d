"""Asks a person a tool's question, which may want free text, a choice or a form."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from stepwell.text import Json
from stepwell_infra.cli import terminal

if TYPE_CHECKING:
    from stepwell_infra.cli.conversation.prompt import Prompt


def show_details(decision: Json) -> None:
    details = dict(decision["details"])
    message = details.pop("message", "needs your approval.")
    terminal.note(f"{decision['tool']}: {message}", "bold yellow")
    for name, value in details.items():
        if name != "schema":
            text = value if isinstance(value, str) else terminal.exact_json(value, indent=2)
            terminal.note(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}", "none")


async def ask_for_answer(prompt: "Prompt", schema: Json) -> Json:
    """Ask the question and return the decision's fields. An empty answer declines."""
    if fields := schema.get("properties"):
        texts = {name: await prompt.ask(_label(name, field)) for name, field in fields.items()}
        answer: Any = {
            name: read_answer(text, fields[name]) for name, text in texts.items() if text
        }
        given = bool(answer)
    else:
        text = await prompt.ask(_label("Answer", schema))
        answer, given = read_answer(text, schema), bool(text)
    return {"approve": True, "answer": answer} if given else {"approve": False}


def read_answer(text: str, schema: Json) -> Any:
    """Convert typed text to a value. If the schema wants a string, `007` stays a string."""
    if schema.get("type") == "string" or text in schema.get("enum", ()):
        return text
    if schema.get("type") == "boolean" and text.lower() in ("y", "yes", "n", "no"):
        return text.lower().startswith("y")
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _label(name: str, schema: Json) -> str:
    choices = ["yes", "no"] if schema.get("type") == "boolean" else schema.get("enum", ())
    hint = " | ".join(map(str, choices)) or schema.get("description")
    label = schema.get("title", name) + (f" ({hint})" if hint else "")
    return f"{terminal.inert(terminal.one_line(label))}: "
