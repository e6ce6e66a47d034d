"""The `history`, `memory`, `guardrails` and `prompt` settings of an agent."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from stepwell.project.sections.strict import Config, Word
from stepwell.project.validation_errors import describe_errors

MEMORY_TOOLS = ("remember", "recall", "forget")
MemoryScope = Literal["user", "agent", "tenant"]
_CENTURY = 36_500  # Days.
Stage = Literal["input", "tool_call", "tool_result", "output"]
Kind = Literal["email", "iban", "card", "ssn", "ip_address", "phone"]
_LISTED = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
INSTRUCTIONS = "instructions"  # The prompt that takes the place of one agent's plain text.


class History(Config):
    summary: bool = True  # If False, the oldest turns are dropped without being summarised.
    # A cap on history, which applies if it is below the model's context window.
    tokens: int | None = Field(default=None, ge=500, le=100_000_000)


# An agent's `memory`: `true`, or a mapping of these settings.


class Memory(Config):
    # Where facts are stored. Any scope but `user` shares one user's facts with other users.
    scope: MemoryScope = "user"
    extract: bool = True
    recall: int = Field(default=5, ge=0, le=50)  # How many facts are recalled for each turn.
    tools: bool = True
    expire_days: float | None = Field(default=None, gt=0, le=_CENTURY)
    # Zero turns decay off, as it turns compression off in `compress_above`.
    decay_days: float = Field(default=365, ge=0, le=_CENTURY)
    compress_above: int = Field(default=100, ge=0)
    compress_after_days: float = Field(default=30, ge=0, le=_CENTURY)


def _from_switch(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, dict | Memory | None):
        raise ValueError("should be true, false or a mapping of settings")
    return value


OptionalMemory = Annotated[Memory | None, BeforeValidator(_from_switch)]


# The `guardrails:` of a project or an agent.


class Secrets(Config):
    action: Literal["redact", "block"] = "redact"


class PersonalData(Secrets):
    kinds: Annotated[list[Kind], _LISTED] = Field(default=list(get_args(Kind)), min_length=1)


class Bedrock(Config):
    id: str = Field(pattern=r"^([a-z0-9]+|arn:aws[a-z-]*:bedrock:[\w-]+:\d{12}:guardrail/\w+)$")
    version: Word = Field(pattern=r"^([1-9]\d*|DRAFT)$")


READY: dict[str, type[Config]] = {
    "secrets": Secrets,
    "personal_data": PersonalData,
    "bedrock": Bedrock,
}


class GuardrailChoice(Config):
    """A guardrail's name, and its parameters beside it. It may be written as just the name."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1)
    at: Annotated[list[Stage], _LISTED] = Field(default=list(get_args(Stage)), min_length=1)
    timeout: float = Field(default=15, gt=0, le=30)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fits_a_ready_one(self) -> Self:
        if shape := READY.get(self.name):
            try:
                shape.model_validate(self.parameters)
            except ValidationError as error:
                raise ValueError(f"{self.name}'s {next(describe_errors(shape, error))}") from None
        return self

    @property
    def parameters(self) -> dict[str, Any]:
        return self.model_extra or {}


Guardrails = Annotated[list[GuardrailChoice], _LISTED, Field(max_length=20)]


# An agent's `prompt`. The template sees only the parts of a request that `reveal` lists.


def check_prompt_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError("a prompt's name is up to 64 letters, digits, _ and -, with no .md")
    return name


def _check_revealed(entry: str) -> str:
    if not re.fullmatch(r"user|tenant|session|context(\.[^.]+)?", entry):
        raise ValueError("should be user, tenant, session, context or context.KEY")
    return entry


class AgentPrompt(Config):
    """It may be written as just its name."""

    name: Annotated[str, AfterValidator(check_prompt_name)]
    variables: dict[str, Any] = {}
    reveal: list[Annotated[str, AfterValidator(_check_revealed)]] = []

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        for name in sorted(self._revealed & self.variables.keys()):
            raise ValueError(f"{name} is in both variables and reveal. Keep one")
        return self

    @property
    def given(self) -> set[str]:
        return {*self.variables, *self._revealed}

    def values(self, context: Mapping[str, Any], **request: str | None) -> dict[str, Any]:
        if "context" not in self.reveal:
            context = {key: it for key, it in context.items() if f"context.{key}" in self.reveal}
        known = {"context": context, **request}
        return self.variables | {name: known[name] for name in self._revealed}

    @property
    def _revealed(self) -> set[str]:
        return {entry.partition(".")[0] for entry in self.reveal}
