"""The `auth` and `bind` settings of an MCP server or an API.

Strings in `auth` may contain `${NAME}`, which is expanded when they are used.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stepwell.project.sections.strict import Config, Word

_CLIENT = {"issuer", "token_url", "client_id", "client_secret", "scopes", "resource", "parameters"}
_SETTINGS = {
    "sigv4": {"service", "region"},
    "client_credentials": _CLIENT,
    "authorization_code": _CLIENT | {"authorization_url", "client_metadata_url", "shared"},
}


def _check_url(url: str) -> str:
    if not url.lower().startswith(("http://", "https://", "${")):
        raise ValueError("should start with https://")
    return url


def _split(scopes: Any) -> Any:
    """Accept scopes as one space-separated string, as providers' manuals write them."""
    return scopes.split() if isinstance(scopes, str) else scopes


Url = Annotated[str, AfterValidator(_check_url)]


class Auth(Config):
    type: Literal["sigv4", "client_credentials", "authorization_code"]
    service: str | None = None
    region: str | None = None
    issuer: Url | None = None
    token_url: Url | None = None
    authorization_url: Url | None = None
    client_id: Word | None = None
    client_secret: Word | None = Field(default=None, repr=False)
    client_metadata_url: Url | None = None
    scopes: Annotated[list[str] | None, BeforeValidator(_split)] = None
    resource: str | None = None
    parameters: dict[str, Word] = {}
    shared: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_type(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _whole(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"type"}
        if stray := sorted(given - _SETTINGS[self.type]):
            raise ValueError(f"{self.type} takes no {stray[0]}")
        for setting, needed in self._needs():
            if setting in {self.type, *given} and not given & set(needed):
                raise ValueError(f"{setting} needs {' or '.join(needed)}")
        return self

    def _needs(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return pairs of a setting and the settings of which it requires one.

        A client id requires an issuer or a token URL. Otherwise the server, which names its own
        issuer, would choose where the client's secret is sent.
        """
        needs = [
            ("sigv4", ("service",)),
            ("client_credentials", ("client_id",)),
            ("client_credentials", ("client_secret",)),
            ("client_secret", ("client_id",)),
            ("client_id", ("issuer", "token_url")),
            ("token_url", ("client_id",)),
            ("authorization_url", ("token_url",)),
        ]
        if self.type == "authorization_code":
            needs.append(("token_url", ("authorization_url",)))
        return needs


# The `bind` setting: values that come from who is calling, and never from the model.


def _check_origin(origin: str) -> str:
    if not re.fullmatch(r"tenant|user|session|run|idempotency_key|context(\.[^.]+)+", origin):
        raise ValueError(
            f"cannot bind {origin!r}. Use tenant, user, session, run, idempotency_key "
            "or context.KEY"
        )
    return origin


def _check_header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ValueError(f"{name!r} cannot be the name of a header")
    return name


Origin = Annotated[str, AfterValidator(_check_origin)]
HeaderName = Annotated[str, AfterValidator(_check_header)]


class Bind(Config):
    arguments: dict[str, Origin] = {}
    headers: dict[HeaderName, Origin] = {}
