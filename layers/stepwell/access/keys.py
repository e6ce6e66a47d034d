"""Creates, lists, rotates and revokes API keys.

A key is shown once, and only its hash is stored.
"""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from stepwell.access import contexts
from stepwell.access.callers import DEFAULT_TENANT, Caller, Role, outranks
from stepwell.errors import Conflict, NotFound, RequestError
from stepwell.host import SecretStore
from stepwell.redaction import MARK
from stepwell.store import audit
from stepwell.store.database import Database, Row, Scope, as_json
from stepwell.store.ids import new_id
from stepwell.store.pages import Page, newest_first

KEY_PREFIX = "sw_"

_SHOWN = "*, user_id AS user"
_INSERT = f"""
    INSERT INTO keys (
        id, role, name, digest, user_id, agents, context, expires_at, groups, stands_for
    ) VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s::text[]) RETURNING {_SHOWN}
"""
_RETIRE = (
    "UPDATE keys SET replaced_by = %s, expires_at = least(expires_at, now() + %s) WHERE id = %s"
)
_REVOKE = (
    f"UPDATE keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = %s RETURNING {_SHOWN}"
)


def _to_come(moment: datetime) -> datetime:
    if not datetime.now(UTC) < moment < datetime(9999, 1, 1, tzinfo=UTC):
        raise ValueError("must be in the future, and before the year 9999")
    return moment


Expiry = Annotated[AwareDatetime, AfterValidator(_to_come)]


def _without_values(context: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(context, MARK)


class KeyView(BaseModel):
    id: str
    tenant: str
    role: Role
    name: str
    user: str | None
    agents: list[str] | None
    groups: list[str]
    context: Annotated[dict[str, Any], AfterValidator(_without_values)] = Field(
        description="Its names alone. Each value is shown as `[secret]`."
    )
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None = Field(description="To the minute.")
    revoked_at: datetime | None
    replaced_by: str | None = Field(description="The key that it was rotated to.")


class NewKey(KeyView):
    key: str = Field(description="Shown this once.")


async def create_key(
    scope: Scope,
    role: Role,
    name: str = "",
    *,
    user: str | None = None,
    agents: list[str] | None = None,
    groups: Sequence[str] = (),
    context: dict[str, Any] | None = None,
    expires_at: datetime | None = None,
    stands_for: Sequence[str] = (),
) -> NewKey:
    if (user or agents is not None) and outranks(role, "member"):
        raise RequestError("role: a key that has a user or agents is a member or a viewer.")
    if context and not user:
        raise RequestError("context: is for a key that has a user. Any other sends its own.")
    if groups and user:
        raise RequestError("groups: a key that has a user is an end user's, and so is in no group.")
    groups = list(dict.fromkeys(groups))
    key = KEY_PREFIX + secrets.token_hex(24)
    terms = user, agents, as_json(context or {}), expires_at, groups, sorted(set(stands_for))
    async with scope.transaction() as tx:
        [row] = await tx.rows(_INSERT, new_id("key"), role, name, digest_of(key), *terms)
        granted = {"agents": agents, "expires_at": expires_at} | (
            {"groups": groups} if groups else {}
        )
        await _record(tx, "key.created", row, **granted)
    return NewKey(**row, key=key)


async def list_keys(
    scope: Scope, *, user: str | None = None, cursor: str | None = None, limit: int = 50
) -> Page[KeyView]:
    select, filters = f"SELECT {_SHOWN} FROM keys", {"user_id": user}
    return await newest_first(scope, KeyView, select, filters, by="id", cursor=cursor, limit=limit)


async def rotate_key(
    host: SecretStore,
    scope: Scope,
    key_id: str,
    by: Caller,
    overlap: timedelta,
    expires_at: datetime | None = None,
) -> NewKey:
    """Create a key with the same rights and lifetime. The old key keeps working for `overlap`."""
    async with scope.transaction() as tx:
        old = await _locked(tx, key_id, by)
        by.require_groups(old["groups"])  # The caller is given the new key.
        _check_rotatable(old)
        context = await contexts.seal(host, scope.name, old["context"])
        terms = {"user": old["user_id"], "agents": old["agents"], "context": context}
        terms["groups"] = old["groups"]
        terms["stands_for"] = [*old["stands_for"], *(by.staff_ids if old["user_id"] else [key_id])]
        expires_at = expires_at or _renewed(old)
        new = await create_key(tx, old["role"], old["name"], **terms, expires_at=expires_at)
        await tx.rows(_RETIRE, new.id, overlap, key_id)
        await _record(tx, "key.rotated", old, replaced_by=new.id)
    return new


async def revoke_key(scope: Scope, key_id: str, by: Caller) -> KeyView:
    async with scope.transaction() as tx:
        if not (key := await _locked(tx, key_id, by))["revoked_at"]:
            await _record(tx, "key.revoked", key)
        return KeyView.model_validate(await tx.row(_REVOKE, key_id))


async def ensure_owner_key(database: Database) -> str | None:
    """Make and return an owner's key, unless a live one is stored already."""
    async with database.tenant(DEFAULT_TENANT).transaction() as tx:
        await tx.rows("SELECT pg_advisory_xact_lock(hashtext('stepwell.owner_key'))")
        if await tx.value("SELECT has_owner_key()"):
            return None
        return (await create_key(tx, "owner", "first key")).key


def digest_of(secret: str) -> bytes:
    """Hash a key or a token. Each has 192 random bits, so a slow hash would add no safety."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def _record(tx: Scope, action: str, key: Row, **details: Any) -> None:
    await audit.record(
        tx, None, action, key["id"], user=key["user_id"], role=key["role"], **details
    )


async def _locked(tx: Scope, key_id: str, by: Caller) -> Row:
    if not (key := await tx.row("SELECT * FROM keys WHERE id = %s FOR NO KEY UPDATE", key_id)):
        raise NotFound(f"There is no key {key_id!r}.", code="key_not_found")
    by.require(key["role"])
    return key


def _check_rotatable(key: Row) -> None:
    if key["revoked_at"]:
        raise Conflict("This key is revoked. Make a new one.", code="key_revoked")
    if successor := key["replaced_by"]:
        raise Conflict(
            f"This key has been rotated to {successor}. Rotate that.", code="key_rotated"
        )


def _renewed(key: Row) -> datetime | None:
    """Return the expiry that gives a replacement key the same lifetime as this one."""
    expires_at: datetime | None = key["expires_at"]
    if not expires_at:
        return None
    age: timedelta = datetime.now(UTC) - key["created_at"]
    return expires_at + min(age, datetime(9999, 1, 1, tzinfo=UTC) - expires_at)
