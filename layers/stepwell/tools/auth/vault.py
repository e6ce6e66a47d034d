"""Stores OAuth tokens encrypted, with a key that Postgres never sees.

Each value is bound to its row's identity, so a copy in another row does not decrypt.
"""

import json
import logging
import secrets
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from mcp.client.oauth import StoreKey

from stepwell.host import Host, SecretStore
from stepwell.redaction import remember_fields
from stepwell.store.database import Scope
from stepwell.tools.auth.holders import while_held

log = logging.getLogger(__name__)

_NONCE_BYTES = 12


async def seal(host: SecretStore, row: tuple[str | None, ...], text: str) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + (await _cipher(host)).encrypt(nonce, text.encode(), json.dumps(row).encode())


async def unseal(host: SecretStore, row: tuple[str | None, ...], sealed: bytes) -> str | None:
    """Decrypt a value.

    Returns None if it was encrypted for another row or with another key, and the user then logs in
    again.
    """
    cipher, nonce, rest = await _cipher(host), sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
    try:
        return cipher.decrypt(nonce, rest, json.dumps(row).encode()).decode()
    except (InvalidTag, ValueError):
        log.warning("Ignored a stored login that the token key does not open")
        return None


async def _cipher(host: SecretStore) -> AESGCM:
    derivation = HKDF(SHA256(), length=32, salt=None, info=b"stepwell tokens 1")
    return AESGCM(derivation.derive((await host.token_key()).encode()))


@dataclass(frozen=True)
class Vault:
    """The SDK's `OAuthStore`, for one user of one source.

    The SDK's lock on a refresh is a lease that it writes with `compare_and_set`. So no transaction
    stays open while a token endpoint answers, and the lock of a worker that died runs out.
    """

    host: Host
    scope: Scope
    source: str
    user: str | None
    holder: UUID | None = None

    async def get(self, key: StoreKey, /) -> str | None:
        _, value = await self._read(str(key))
        remember_fields(value, lasting=False)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        remember_fields(value, lasting=False)
        before, current = await self._read(name := str(key))
        if current != expected:
            return False
        if value is None:
            sql = "DELETE FROM tokens WHERE key = %s AND sealed = %s RETURNING key"
            return bool(await self.scope.row(sql, name, before))
        sealed = await seal(self.host, self._row(name), value)
        with while_held():
            return await self._write(name, before, sealed, ttl)

    async def empty(self) -> bool:
        """Delete this user's tokens for the source, and return whether there were any."""
        sql = """DELETE FROM tokens WHERE source = %s AND user_id IS NOT DISTINCT FROM %s
                 RETURNING key"""
        return bool(await self.scope.rows(sql, self.source, self.user))

    async def _read(self, key: str) -> tuple[bytes | None, str | None]:
        sql = "SELECT sealed, expires_at <= now() AS expired FROM tokens WHERE key = %s"
        if not (row := await self.scope.row(sql, key)):
            return None, None
        sealed = row["sealed"]
        return sealed, None if row["expired"] else await unseal(self.host, self._row(key), sealed)

    async def _write(self, key: str, before: bytes | None, sealed: bytes, ttl: int | None) -> bool:
        """Write a value if the row still holds `before`.

        Each write has a new nonce, so any write in between is detected.
        """
        written = await self.scope.row(
            """INSERT INTO tokens (key, source, user_id, holder, sealed, expires_at)
               VALUES (%s, %s, %s, %s, %s, now() + %s::interval)
               ON CONFLICT (tenant, key) DO UPDATE
               SET sealed = excluded.sealed, expires_at = excluded.expires_at
               WHERE tokens.sealed = %s RETURNING key""",
            key,
            self.source,
            self.user,
            self.holder,
            sealed,
            None if ttl is None else timedelta(seconds=ttl),
            before,
        )
        return bool(written)

    def _row(self, key: str) -> tuple[str | None, ...]:
        return "tokens", self.scope.name, self.source, self.user, key
