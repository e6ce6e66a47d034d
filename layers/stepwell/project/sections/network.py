"""Settings for what tools may reach outside the deployment, which only the operator writes.

They are `network`, `registered`, `web_search`, `sql` and `a2a` in stepwell.yaml.
"""

import re
from ipaddress import ip_network
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from stepwell.project.sections.auth import Auth, Bind, HeaderName, Origin
from stepwell.project.sections.strict import Config, Word

REGISTERED = "registered"  # The source of the tools that tenants register.


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text := text.strip(), re.ASCII):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _check_place(place: str) -> str:
    place = place.strip().lower()
    try:
        return str(ip_network(place, strict=False))
    except ValueError:
        if re.fullmatch(r"([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*\.?", place):
            return place.rstrip(".")
    raise ValueError("should be a host's name, an address or a range, with no scheme, port or *")


def check_url(url: str) -> str:
    if not (url := url.strip()).lower().startswith(("http://", "https://", "${")):
        raise ValueError("should start with http:// or https://")
    return url


Url = Annotated[str, AfterValidator(check_url)]
SecretName = Annotated[
    str, _matching(r"[A-Za-z_]\w*", "should be a secret's name, such as SHOP_KEY, not its value")
]
FunctionArn = Annotated[
    str,
    _matching(
        r"arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:[\w-]+(:[\w$-]+)?",
        "should be a function's ARN, such as arn:aws:lambda:us-east-1:123456789012:function:quote",
    ),
]
_Host = Annotated[
    str, _matching(r"[\w.-]+(:\d+)?", "should be a host, such as api.example.com, with no scheme")
]
_Setting = Annotated[
    str, _matching(r"[a-z_]\w*(\.[a-z_]\w*)+", "should be a dotted name, such as app.user_id")
]


class Network(Config):
    allow: list[Annotated[str, AfterValidator(_check_place)]] = []


class SecretGrant(Config):
    hosts: list[_Host] = Field(min_length=1)
    tenants: list[Word] | None = None  # None means every tenant.


class Registered(Config):
    """What tenants' manifests may use."""

    secrets: dict[SecretName, SecretGrant] = {}
    functions: list[FunctionArn] = []


class WebSearch(Config):
    provider: Literal["brave", "tavily", "searxng"]
    secret: SecretName | None = None
    base_url: Url | None = None

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if self.provider == "searxng" and not self.base_url:
            raise ValueError("searxng needs a base_url")
        return self


class Sql(Config):
    secret: SecretName
    timeout: float = Field(default=15, gt=0, le=120)
    max_rows: int = Field(default=200, gt=0, le=10_000)
    bind: dict[_Setting, Origin] = {}
    signing_secret: SecretName | None = None


# `a2a` in stepwell.yaml: agents elsewhere, each of which is one tool.


class RemoteAgent(Config):
    # The operator writes this, because the text of a remote agent's card is untrusted.
    description: str = Field(min_length=1)
    # The URL of the agent's card, or of the site that has its well-known card.
    url: Url | None = None
    endpoint: Url | None = None  # The agent's JSON-RPC address, for use without a card.
    headers: dict[HeaderName, Word] = {}
    auth: Auth | None = None
    bind: Bind = Bind()  # Its `arguments` go in a message's metadata.
    keep_context: bool = True  # Whether a session's calls are one conversation there.
    # Whether the agent handles a message only once, however often it is sent.
    idempotent: bool = False
    timeout: float = Field(default=60, gt=0, le=240)  # For one request.
    wait_seconds: float = Field(default=24 * 3600, gt=0, le=30 * 24 * 3600)

    @property
    def address(self) -> str:
        return self.url or self.endpoint or ""

    @field_validator("auth")
    @classmethod
    def _names_its_provider(cls, auth: Auth | None) -> Auth | None:
        if auth and auth.type != "sigv4" and not auth.token_url:
            raise ValueError("needs a token_url: only an MCP server can be asked for it")
        return auth

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if bool(self.url) == bool(self.endpoint):
            raise ValueError("needs either a url or an endpoint")
        return self
