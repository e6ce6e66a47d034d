"""Stores OAuth logins that are in progress.

A login's `state` parameter identifies one tenant, user and source. It works once, and expires.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from stepwell.errors import NotFound
from stepwell.host import Host
from stepwell.project.sections.auth import Auth
from stepwell.store.database import NOBODY, Database, Scope
from stepwell.store.ids import new_id

if TYPE_CHECKING:
    from stepwell.tools.auth.vault import Vault

LIFETIME = timedelta(minutes=30)


class Login(BaseModel):
    id: str
    source: str
    status: Literal["pending", "succeeded", "failed", "expired"]
    url: str | None = Field(default=None, description="Where to log in. It is given only once.")
    error: str | None = None


@dataclass(frozen=True)
class Attempt:
    id: str
    auth: Auth
    url: str
    vault: "Vault"


def new_login_id() -> str:
    return new_id("login")


async def record(vault: "Vault", id: str, state: str, auth: Auth, url: str) -> None:
    """Store a new login with its settings, so that it can finish even if a deploy changes them."""
    from stepwell.tools.auth.vault import seal

    row = "logins", vault.scope.name, vault.source, vault.user, id
    await vault.scope.rows(
        """WITH old_logins AS (DELETE FROM logins WHERE expires_at < now() - interval '1 hour'),
                old_tokens AS (DELETE FROM tokens WHERE expires_at < now())
           INSERT INTO logins (id, state, source, user_id, holder, sealed, expires_at)
           VALUES (%s, %s, %s, %s, %s, %s, now() + %s)""",
        id,
        _digest(state),
        vault.source,
        vault.user,
        vault.holder,
        await seal(vault.host, row, json.dumps([auth.model_dump(), url])),
        LIFETIME,
    )


async def take(database: Database, host: Host, state: str) -> Attempt | None:
    """Claim the login that `state` identifies. Returns None if it expired or was claimed before."""
    found = await database.tenant(NOBODY).row("SELECT * FROM take_login(%s)", _digest(state))
    if not found:
        return None
    from stepwell.tools.auth.vault import Vault, unseal

    row = "logins", found["tenant"], found["source"], found["user_id"], found["id"]
    if not (settings := await unseal(host, row, found["sealed"])):
        return None
    auth, url = json.loads(settings)
    scope = database.tenant(found["tenant"])
    if not (login := await scope.row("SELECT holder FROM logins WHERE id = %s", found["id"])):
        return None
    vault = Vault(host, scope, found["source"], found["user_id"], login["holder"])
    return Attempt(found["id"], Auth.model_validate(auth), url, vault)


async def conclude(attempt: Attempt, error: str | None) -> None:
    await attempt.vault.scope.rows(
        "UPDATE logins SET status = %s, error = %s WHERE id = %s",
        "failed" if error else "succeeded",
        error,
        attempt.id,
    )


async def get_login(scope: Scope, id: str) -> Login:
    row = await scope.row(
        """SELECT id, source, error,
               CASE WHEN status = 'pending' AND expires_at <= now() THEN 'expired' ELSE status END
                   AS status
           FROM logins WHERE id = %s""",
        id,
    )
    if not row:
        raise NotFound(f"There is no login {id!r}.", code="login_not_found")
    return Login.model_validate(row)


def _digest(state: str) -> bytes:
    return hashlib.sha256(state.encode(errors="replace")).digest()
