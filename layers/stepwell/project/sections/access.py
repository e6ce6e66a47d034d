"""`access` in stepwell.yaml: whose JWTs are trusted, and what an end user may do."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from stepwell.project.sections.strict import Config, Word

JwtRole = Literal["viewer", "member", "admin"]  # An owner has every tenant, so it takes a key.
# Never HMAC's: an issuer's keys are public, so anyone could sign with them.
Algorithm = Literal[
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"
]
_MOST = 10**9


def check_secure(url: str) -> str:
    parts = urlsplit(url)
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (is_local or (parts.scheme == "https" and parts.hostname)):
        raise ValueError("should start with https://, unless it is on localhost")
    return url


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


SecureUrl = Annotated[str, AfterValidator(check_secure)]


class Claims(Config):
    """Which claim holds what. Dots lead into a nested one."""

    user: str = "sub"
    tenant: str | None = None
    role: str | None = None  # Its value, or its values, are looked up in `roles`.
    context: dict[str, str] = {}  # An end user's, for tools: each key's claim.


class Issuer(Config):
    url: SecureUrl  # Exactly its tokens' `iss`.
    audience: Annotated[list[Word], BeforeValidator(_listed), Field(min_length=1)]
    jwks_url: SecureUrl | None = None  # For one that has no discovery document.
    algorithms: Annotated[list[Algorithm], Field(min_length=1)] = ["RS256", "ES256"]
    tenant: Word | None = None  # Of all who sign in there.
    claims: Claims = Claims()
    roles: dict[Word, JwtRole] = {}  # Staff, who see the whole tenant, by the role claim's values.
    end_users: bool = True  # Whether everyone else gets in, as an end user.

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.tenant and self.claims.tenant:
            raise ValueError("has both tenant and claims.tenant. Keep one")
        if bool(self.roles) != bool(self.claims.role):
            raise ValueError("needs both roles and claims.role, or neither")
        return self


class Access(Config):
    end_users_approve: bool | list[str] = False  # Or patterns of the tools that they may approve.
    end_users_instruct: bool = False  # Whether their `instructions` join the system prompt.
    issuers: list[Issuer] = []

    @field_validator("issuers")
    @classmethod
    def _distinct(cls, issuers: list[Issuer]) -> list[Issuer]:
        if len({issuer.url for issuer in issuers}) < len(issuers):
            raise ValueError("has one url twice. List its audiences together")
        return issuers

    def lets_end_users_approve(self, tool: str) -> bool:
        allowed = self.end_users_approve
        return allowed if isinstance(allowed, bool) else any(fnmatchcase(tool, p) for p in allowed)


# `limits` in stepwell.yaml. SQL reads these by name from the stored definitions.


class Quota(Config):
    """None is no limit."""

    requests_per_minute: int | None = Field(default=None, gt=0, le=_MOST)
    runs: int | None = Field(default=None, gt=0, le=_MOST)  # Running at once.
    usd_per_run: float | None = Field(default=None, ge=0)
    usd_per_day: float | None = Field(default=None, ge=0)
    usd_per_month: float | None = Field(default=None, ge=0)


class SharedLimits(Config):
    tenant: Quota = Quota()  # For each tenant.
    user: Quota = Quota()  # For each of its users.

    def overridden(self, own: dict[str, dict[str, float | None]]) -> "SharedLimits":
        merged = {
            holder: quota | own.get(holder, {}) for holder, quota in self.model_dump().items()
        }
        return SharedLimits.model_validate(merged)
