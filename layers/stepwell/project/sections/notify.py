"""The `channels` and `notify` settings.

A channel is a destination, and only stepwell.yaml can define one. A `notify` rule names a channel.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stepwell.errors import RequestError, nearest
from stepwell.project.sections.network import SecretName
from stepwell.project.sections.strict import Config, Word
from stepwell.project.templates import check_plain, check_template

NOTICE_NAMES = (
    "status",
    "name",
    "agent",
    "date",
    "input",
    "output",
    "error",
    "file",
    "run",
    "decision",
    "batch",
)

Occasion = Literal["succeeded", "failed", "cancelled", "decision"]

_ADDRESS = re.compile(r"[\w.!#%&'+/=^`{|}~-]+@[a-z0-9-]+(\.[a-z0-9-]+)+", re.ASCII | re.IGNORECASE)
_TOPIC = re.compile(r"arn:aws[a-z-]*:sns:[a-z0-9-]+:[0-9]{12}:[\w-]{1,256}", re.ASCII)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _check_address(text: str) -> str:
    if not _ADDRESS.fullmatch(text := text.strip()):
        raise ValueError("should be one bare address, such as ann@example.com. List several")
    return text


def _check_topic(arn: str) -> str:
    if not _TOPIC.fullmatch(arn := arn.strip()):
        raise ValueError("should be the ARN of a standard SNS topic")
    return arn


def _check_wording(source: str) -> str:
    check_plain(source)
    check_template(source, NOTICE_NAMES)
    return source


Address = Annotated[str, AfterValidator(_check_address)]
Addresses = Annotated[list[Address], Field(min_length=1, max_length=50), BeforeValidator(listed)]
Wording = Annotated[Word, Field(max_length=10_000), AfterValidator(_check_wording)]


class Channel(Config):
    slack: SecretName | None = None  # The secret that holds an incoming webhook's URL.
    email: Addresses | None = None
    sender: Address | None = None
    sns: Annotated[str, AfterValidator(_check_topic)] | None = None
    # The tenants whose own agents, schedules and batches may use this channel.
    tenants: Annotated[list[Word], BeforeValidator(listed)] = ["default"]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.slack, self.email, self.sns].count(None) != 2:
            raise ValueError("needs exactly one of slack, email and sns")
        if bool(self.email) != bool(self.sender):
            raise ValueError("email and sender go together: sender is an address that SES verified")
        return self

    @property
    def kind(self) -> str:
        return "slack" if self.slack else "email" if self.email else "sns"


class Rule(Config):
    """What a channel is told of, and in what words. It may be written as just the channel."""

    to: Word = Field(description="One of `channels` in stepwell.yaml.")
    when: Annotated[list[Occasion], Field(min_length=1), BeforeValidator(listed)] = [
        "succeeded",
        "failed",
        "decision",
    ]
    subject: Wording | None = None
    message: Wording | None = Field(None, description="In place of a result's own text.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"to": value} if isinstance(value, str) else value


Notify = Annotated[list[Rule], Field(max_length=10), BeforeValidator(listed)]


def unknown_channels(
    rules: list[Rule], channels: Mapping[str, Channel], tenant: str | None = None
) -> Iterator[str]:
    """Yield a problem for each rule whose channel is missing or is closed to `tenant`.

    `tenant` is the tenant that wrote the rules, or None if they are in the project's files.
    """
    names = [name for name, it in channels.items() if tenant is None or tenant in it.tenants]
    whose = "in stepwell.yaml" if tenant is None else "that this tenant may use"
    for rule in rules:
        if rule.to not in names:
            yield f"notify: `channels` has no {rule.to!r} {whose}. {nearest(rule.to, names)}"


def check_channels(rules: list[Rule], channels: Mapping[str, Channel], tenant: str) -> None:
    for problem in unknown_channels(rules, channels, tenant):
        raise RequestError(problem, code="unknown_channel")
