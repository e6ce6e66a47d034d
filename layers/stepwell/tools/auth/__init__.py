"""Authorizes requests to MCP servers, REST APIs and remote agents, with OAuth or AWS SigV4.

The libraries for each method are imported only when a source uses that method.
"""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from stepwell.access.callers import DEFAULT_TENANT
from stepwell.errors import ProjectError
from stepwell.host import Host, SecretStore
from stepwell.project.sections.auth import Auth
from stepwell.project.validation_errors import validated
from stepwell.project.variables import expand_all
from stepwell.store.database import SHARED, Scope
from stepwell.tools.auth.holders import holder_of

if TYPE_CHECKING:
    from stepwell.tools.auth.flow import Authorization


async def authorization(
    auth: Auth | None,
    source: str,
    url: str,
    host: Host,
    scope: Scope,
    user: str | None,
    *,
    run: str | None = None,
    mcp: bool = False,
) -> "Authorization | None":
    """Return the `auth=` for an httpx or httpx2 client that calls `url`, the source's base address.

    `auth` is the setting as the project wrote it, while `url` has its variables expanded. A request
    may raise `StepwellError`, or `LoginNeeded`, which `pausing.py` turns into a `Pause`.
    """
    if auth is None:
        return None
    auth = await _expanded(auth, source, host)
    if auth.type == "sigv4":
        await asyncio.to_thread(import_module, "stepwell.tools.auth.sigv4")
        from stepwell.tools.auth.sigv4 import sigv4

        return await sigv4(auth, source, url)
    await load_oauth()
    from stepwell.tools.auth.oauth import McpOAuth, OAuth
    from stepwell.tools.auth.vault import Vault

    scope, user = _holder(auth, scope, user)
    vault = Vault(host, scope, source, user, await holder_of(scope, user, run))
    return (McpOAuth if mcp else OAuth)(auth, url.strip(), vault)


async def load_oauth() -> None:
    """Import the OAuth code in a thread, so that the slow import does not block other runs."""
    await asyncio.to_thread(import_module, "stepwell.tools.auth.oauth")


def _holder(auth: Auth, scope: Scope, user: str | None) -> tuple[Scope, str | None]:
    """Return the tenant and user whose token to use. A shared login is the default tenant's."""
    if auth.shared or scope.name == SHARED:
        return scope.database.tenant(DEFAULT_TENANT), None
    return scope, (user or None) if auth.type == "authorization_code" else None


async def _expanded(auth: Auth, source: str, host: SecretStore) -> Auth:
    async def trimmed(name: str) -> str | None:
        return (value := await host.secret(name)) and value.strip()

    try:
        filled = await expand_all(auth.model_dump(exclude_defaults=True), trimmed)
    except ProjectError as error:
        raise ProjectError(f"{source}: auth: {error.message}") from None
    return validated(Auth, filled, source, under=["auth"])
