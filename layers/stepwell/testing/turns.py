"""What a script tells the scripted model to do. A turn means the same on every wire."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from stepwell.text import Json


@dataclass(frozen=True)
class Call:
    tool: str  # The catalog's name. One that is not on offer is sent as it stands.
    arguments: Json | str = field(default_factory=dict)  # A string is sent raw.
    id: str | None = None

    @property
    def raw_arguments(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Fail:
    status: int
    retry_after: float | str | None = None
    message: str = "scripted failure"
    code: str | None = None  # The provider's name for the error, if the status does not imply it.
    param: str | None = None  # The parameter at fault, which only OpenAI's errors name.


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: Sequence[Call] = ()
    chunks: int = 1  # Pieces to send the text in.
    gap: float = 0  # Seconds after each piece.
    delay: float = 0  # Seconds before the first byte.
    # "stop", "tool_calls", "length" and "content_filter" are put in each wire's own words. Any
    # other stop reason, such as Bedrock's "malformed_tool_use", is sent as it stands.
    finish: str | None = None
    cut: int | None = None  # Drop the connection after this many pieces of text and calls.
    hold: threading.Event | None = None  # Wait for this after the first piece.
    usage: tuple[int, int] | None = (100, 10)  # Tokens in and out. None reports nothing.
    reasoning: str = ""
    error: Fail | None = None  # End the stream with this error, in place of a stop reason.

    @property
    def pieces(self) -> list[str]:
        size, count = len(self.text), min(len(self.text), max(1, self.chunks))
        return [self.text[size * n // count : size * (n + 1) // count] for n in range(count)]

    @property
    def stop_reason(self) -> str:
        return self.finish or ("tool_calls" if self.calls else "stop")


Turn = str | Say | Fail
