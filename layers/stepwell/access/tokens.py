"""Short-lived tokens for browsers.

A token is bound to one user. It never lasts longer or has more rights than its maker.
"""

import secrets
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from psycopg.errors import ForeignKeyViolation
from pydantic import BaseModel, ConfigDict, Field

from stepwell.access.callers import Caller
from stepwell.access.keys import digest_of
from stepwell.errors import Forbidden, RequestError, Unauthorized
from stepwell.store import audit
from stepwell.store.database import Scope, as_json
from stepwell.store.ids import new_id

TOKEN_PREFIX = "swt_"
MAX_SECONDS = 3600

Name = Annotated[str, Field(min_length=1, max_length=256)]
Agents = Annotated[list[Name], Field(min_length=1, max_length=100)]

_INSERT = """
    WITH swept AS (
        DELETE FROM browser_tokens WHERE id IN (
            SELECT id FROM browser_tokens WHERE expires_at < now() LIMIT 100 FOR UPDATE SKIP LOCKED
        )
    )
    INSERT INTO browser_tokens (
        id, digest, key, seal, role, user_id, agents, context, stands_for, expires_at
    ) VALUES (%(id)s, %(digest)s, %(key)s, %(seal)s, %(role)s, %(user)s, %(agents)s, %(context)s,
        %(stands_for)s::text[], least(now() + make_interval(secs => %(seconds)s), %(limit)s))
    RETURNING tenant, user_id AS user, role, agents, expires_at
"""


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: Name | None = Field(None, description="Required, unless the caller is an end user.")
    seconds: int = Field(900, ge=1, le=MAX_SECONDS, strict=True, description="How long it lasts.")
    role: Literal["viewer", "member"] | None = Field(None, description="Else the most it can be.")
    agents: Agents | None = Field(None, description="The only ones that it may use.")
    context: dict[str, Any] = Field({}, description="Given to the tools of each run it starts.")
    tenant: str | None = Field(None, description="For an owner's key.")


class NewToken(BaseModel):
    token: str = Field(description="Shown this once.")
    tenant: str
    user: str
    role: Literal["viewer", "member"]
    agents: list[str] | None
    expires_at: datetime


async def create_token(
    scope: Scope,
    by: Caller,
    request: TokenRequest,
    seal: Callable[[str], bytes] | None,
    *,
    context: dict[str, Any],
) -> NewToken:
    """Create a token on behalf of the caller `by`.

    Pass `seal` when the caller is the configured owner's key, which has no row for the token to
    refer to. `context` is the token's context, already encrypted.
    """
    id, token = new_id("tok"), TOKEN_PREFIX + secrets.token_hex(24)
    maker = {"key": by.id if by.kind == "key" and not seal else None, "seal": seal and seal(id)}
    terms = _terms(by, request) | {"seconds": request.seconds, "limit": by.expires_at}
    try:
        async with scope.transaction() as tx:
            [row] = await tx.rows(
                _INSERT, id=id, digest=digest_of(token), context=as_json(context), **maker, **terms
            )
            granted = {name: row[name] for name in ("user", "role", "agents", "expires_at")}
            await audit.token_created(tx, by, id, **granted)
    except ForeignKeyViolation:
        raise Unauthorized("This API key has just been erased.") from None
    return NewToken(**row, token=token)


def _terms(by: Caller, request: TokenRequest) -> dict[str, Any]:
    if by.kind == "token":
        raise Forbidden("A token can't make another. Use a key.")
    if not (user := by.acting_for(request.user)):
        raise RequestError("user: is required.")
    by.require(role := request.role or ("viewer" if by.role == "viewer" else "member"))
    by.require_agents(request.agents or ())
    return {
        "user": user,
        "role": role,
        "agents": request.agents or by.agents,
        "stands_for": list(by.staff_ids),
    }
