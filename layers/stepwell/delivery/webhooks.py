"""Manages the endpoints that webhooks are sent to.

An endpoint in stepwell.yaml names its signing secret. A tenant's endpoint is given a generated
secret, which is stored encrypted.
"""

import json
import re
import time
from contextlib import suppress
from datetime import datetime

import httpx
from pydantic import BaseModel, Field

from stepwell.delivery import destinations
from stepwell.delivery.destinations import Destination
from stepwell.delivery.signatures import keys_in, new_secret
from stepwell.errors import Conflict, NotFound, ProjectError, RequestError, ToolError
from stepwell.host import SecretStore
from stepwell.project.sections.webhooks import Audience, Webhooks
from stepwell.runs.platform import Platform
from stepwell.store.database import SHARED, Scope
from stepwell.text import Json
from stepwell.tools.http.guard import check_url

KIND = "webhook"
MOST = 20  # The most webhooks that one tenant may have.
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('stepwell.webhooks'), hashtext(current_tenant()))"


class NewWebhook(Audience):
    url: str = Field(max_length=2000)


class WebhookView(BaseModel):
    name: str
    url: str
    events: list[str]
    agents: list[str] | None
    enabled: bool = Field(description="An answer of 410 turns it off.")
    created_at: datetime
    secret: str | None = Field(None, description="Shown only when it is created or rotated.")


async def every(scope: Scope) -> list[WebhookView]:
    return [_view(it) for it in await destinations.of_kind(scope, KIND)]


async def get(scope: Scope, name: str) -> WebhookView:
    return _view(await _existing(scope, name))


async def put(platform: Platform, scope: Scope, name: str, webhook: NewWebhook) -> WebhookView:
    allow = (await platform.definitions.latest(scope.name)).config.network.allow
    url, secret = _checked(webhook.url.strip(), allow), new_secret()
    sealed = await _seal(platform.host, scope.name, name, {"secret": secret})
    async with scope.transaction() as tx:
        await tx.rows(_LOCK)
        names = [it.name for it in await every(tx)]
        if name not in names and len(names) >= MOST:
            raise Conflict(f"A tenant may have {MOST} webhooks.", code="too_many_webhooks")
        await destinations.put(tx, name, KIND, webhook, {"url": url}, sealed)
        return _view(await _existing(tx, name), None if name in names else secret)


async def rotate(host: SecretStore, scope: Scope, name: str, overlap: float) -> WebhookView:
    """Give the webhook a new signing secret, and return the webhook with that secret.

    For `overlap` seconds, deliveries are signed with the old secret as well.
    """
    async with scope.transaction() as tx:
        await tx.rows(_LOCK)
        endpoint, kept = await _existing(tx, name), {}
        # Rotation must work even if the old secret cannot be decrypted.
        with suppress(ProjectError):
            former = (await _unseal(host, endpoint))["secret"]
            kept = {"former": former, "until": time.time() + overlap}
        sealed = await _seal(host, scope.name, name, kept | {"secret": (secret := new_secret())})
        await destinations.reseal(tx, name, sealed)
    return _view(endpoint, secret)


async def remove(scope: Scope, name: str) -> WebhookView:
    view = await get(scope, name)
    await destinations.remove(scope, [name])
    return view


async def sync(platform: Platform, webhooks: Webhooks) -> list[str]:
    """Make the stored endpoints match stepwell.yaml, and return warnings of unset secrets."""
    async with platform.database.tenant(SHARED).transaction() as tx:
        await destinations.remove(tx, {it.name for it in await every(tx)} - webhooks.send.keys())
        for name, endpoint in webhooks.send.items():
            settings = endpoint.model_dump(include={"url", "secret"})
            await destinations.put(tx, name, KIND, endpoint, settings, None)
    named = {f"send.{name}": it.secret for name, it in webhooks.send.items()}
    named |= {f"receive.{name}": it.secret for name, it in webhooks.receive.items()}
    return [
        f"webhooks.{place}.secret: {secret} is not set."
        for place, secret in named.items()
        if not await platform.host.secret(secret)
    ]


async def signing_keys(host: SecretStore, endpoint: Destination) -> list[bytes]:
    if endpoint.tenant == SHARED:
        return keys_in(await named_secret(host, endpoint.settings["secret"]))
    held = await _unseal(host, endpoint)
    former = held["former"] if time.time() < held.get("until", 0) else ""
    return keys_in(f"{held['secret']} {former}")


async def named_secret(host: SecretStore, name: str) -> str:
    if secret := (await host.secret(name) or "").strip():
        return secret
    raise ProjectError(f"The secret {name} is not set.")


def _checked(url: str, allow: list[str]) -> str:
    try:
        if re.fullmatch(r"[\w.:-]+", check_url(httpx.URL(url), allow)):
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    except ToolError as error:
        raise RequestError(f"url: {error.message}") from None
    raise RequestError("url: is not a valid URL.")


async def _existing(scope: Scope, name: str) -> Destination:
    if (found := await destinations.find(scope, name)) and found.kind == KIND:
        return found
    raise NotFound(f"There is no webhook {name!r}.", code="webhook_not_found")


def _view(endpoint: Destination, secret: str | None = None) -> WebhookView:
    return WebhookView(**vars(endpoint), url=endpoint.settings["url"], secret=secret)


async def _seal(host: SecretStore, tenant: str, name: str, held: Json) -> bytes:
    from stepwell.tools.auth.vault import seal

    return await seal(host, ("destinations", tenant, name), json.dumps(held))


async def _unseal(host: SecretStore, endpoint: Destination) -> Json:
    from stepwell.tools.auth.vault import unseal

    row = "destinations", endpoint.tenant, endpoint.name
    if text := await unseal(host, row, endpoint.sealed or b""):
        return dict(json.loads(text))
    raise ProjectError("The webhook's secret was encrypted with another key. Rotate it.")
