"""What is known about a tool before it is called, and what comes back."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from stepwell.models.messages import Image

PREVIEW_CHARACTERS = 16_000  # The most of one result that a model is shown at once.
CLIENT_TOOL = "client_tool"  # The kind of decision that waits for a client to run its own tool.


@dataclass(frozen=True)
class ToolSpec:
    name: str  # `order_status` for a Python tool, `SOURCE/TOOL` for any other.
    description: str
    parameters: dict[str, Any]  # JSON Schema, as its author wrote it.
    idempotent: bool = False
    timeout: float = 60
    approval: Literal["never", "always", "depends"] = "never"
    cache: float | None = None  # Seconds for which a result is reused.
    cache_shared: bool = False
    adapter: str = "python"  # Which kind of tool it is.
    settings: dict[str, Any] = field(default_factory=dict)  # For its adapter. Never a secret.

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """During a deploy, it may have been stored by a release that knows more fields."""
        return cls(**{known.name: data[known.name] for known in fields(cls) if known.name in data})


@dataclass(frozen=True)
class ToolResult:
    content: str
    is_error: bool = False
    images: tuple[Image, ...] = ()  # Each is shown where `content` holds its mark.

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        images = tuple(Image(**image) for image in data.get("images", ()))
        return cls(data["content"], data["is_error"], images)


@dataclass(frozen=True)
class Pause:
    """The tool needs a person. The run parks, and it is called again with their verdict."""

    kind: str
    details: dict[str, Any] = field(default_factory=dict)  # A `schema` here binds the answer.
    state: Any = None  # Handed back to the tool, and shown to nobody.


@dataclass(frozen=True)
class Sleep:
    """The tool is called again after this long, and the run parks meanwhile.

    What it does on waking must be safe to repeat.
    """

    seconds: float
    state: Any = None  # Handed back to the tool.


Outcome = ToolResult | Pause | Sleep
