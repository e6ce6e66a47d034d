"""`webhooks` in stepwell.yaml: those that Stepwell sends, and those that it receives."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stepwell.project.sections.metadata import MAX_KEYS, MetadataKey
from stepwell.project.sections.network import SecretName, Url
from stepwell.project.sections.strict import Config, Word
from stepwell.project.sections.triggers import (
    QueueArn,
    SignalTemplates,
    TriggerName,
    check_only_signals,
    condition_using,
    using,
)

HOOK_NAMES = ("text", "message", "id", "event")

EventType = Literal[
    "run.finished", "decision.requested", "decision.settled", "batch.finished", "batch.paused"
]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Names = Annotated[list[Word], Field(min_length=1, max_length=100), BeforeValidator(_listed)]
OfHook = Annotated[Word, using(HOOK_NAMES)]


class Audience(Config):
    """What a destination of any kind is told of."""

    events: Annotated[list[EventType], Field(min_length=1), BeforeValidator(_listed)] = [
        "run.finished",
        "decision.requested",
        "batch.finished",
        "batch.paused",
    ]
    agents: Names | None = None  # None means every agent.
    enabled: bool = True


class Endpoint(Audience):
    url: Url
    secret: SecretName
    tenants: Names | None = None  # None means every tenant.


class HookSignal(SignalTemplates):
    key: OfHook
    result: OfHook | None = None
    error: OfHook | None = None
    user: OfHook | None = None


class Hook(Config):
    """A signed route, and how its payloads become runs or signals."""

    secret: SecretName
    signature: Literal["standard", "github", "stripe"] = "standard"
    events: Names | None = None
    when: Annotated[Word, condition_using(HOOK_NAMES)] | None = None
    signal: HookSignal | None = None
    reply_to: QueueArn | None = None

    agent: OfHook | None = None
    input: OfHook | None = None
    session: OfHook | None = None
    user: OfHook | None = None
    tenant: OfHook | None = None
    context: dict[str, OfHook] = {}
    metadata: dict[MetadataKey, OfHook] = Field(default={}, max_length=MAX_KEYS)

    @model_validator(mode="after")
    def _runs_or_signals(self) -> Self:
        if self.signal:
            check_only_signals(self)
        return self


class Webhooks(Config):
    send: dict[TriggerName, Endpoint] = {}
    receive: dict[TriggerName, Hook] = {}
