"""`webhooks` in stepwell.yaml: those that Stepwell sends, and those that start runs."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from stepwell.project.sections.network import SecretName, Url
from stepwell.project.sections.strict import Config, Word
from stepwell.project.sections.triggers import QueueArn, TriggerName, using
from stepwell.project.templates import check_template

HOOK_NAMES = ("text", "message", "id", "event")

EventType = Literal["run.finished", "decision.requested", "batch.finished", "batch.paused"]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def as_template(condition: str) -> str:
    """Turn a condition, with or without braces, into a template that is empty unless it holds."""
    expression = condition.strip()
    if expression.startswith("{{") and expression.endswith("}}"):
        expression = expression[2:-2]
    return f"{{% if {expression} %}}true{{% endif %}}"


def _check_condition(condition: str) -> str:
    check_template(as_template(condition), HOOK_NAMES)
    return condition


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


class Hook(Config):
    """A signed route, and how its payloads become runs."""

    secret: SecretName
    signature: Literal["standard", "github"] = "standard"
    events: Names | None = None
    when: Annotated[Word, AfterValidator(_check_condition)] | None = None
    reply_to: QueueArn | None = None

    agent: OfHook | None = None
    input: OfHook | None = None
    session: OfHook | None = None
    user: OfHook | None = None
    tenant: OfHook | None = None
    context: dict[str, OfHook] = {}


class Webhooks(Config):
    send: dict[TriggerName, Endpoint] = {}
    receive: dict[TriggerName, Hook] = {}
