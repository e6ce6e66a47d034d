"""Stores destinations. Those from stepwell.yaml are rows too, so one query finds them all."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from stepwell.project.sections.webhooks import Audience
from stepwell.store import audit
from stepwell.store.database import Row, Scope, as_json
from stepwell.text import Json

_UPSERT = """
    INSERT INTO destinations (name, kind, events, agents, tenants, enabled, settings, sealed)
    VALUES (%(name)s, %(kind)s, %(events)s, %(agents)s, %(tenants)s, %(enabled)s,
        %(settings)s, %(sealed)s)
    ON CONFLICT (tenant, name) DO UPDATE SET kind = excluded.kind, events = excluded.events,
        agents = excluded.agents, tenants = excluded.tenants, enabled = excluded.enabled,
        settings = excluded.settings
    WHERE to_jsonb(destinations) - '{sealed, created_at}'::text[]
        <> to_jsonb(excluded) - '{sealed, created_at}'::text[]
"""


@dataclass(frozen=True)
class Destination:
    tenant: str  # SHARED for a destination from stepwell.yaml.
    name: str
    kind: str
    events: list[str]
    agents: list[str] | None
    settings: Json
    sealed: bytes | None
    enabled: bool
    created_at: datetime


async def find(scope: Scope, name: str) -> Destination | None:
    row = await scope.row("SELECT * FROM destinations WHERE name = %s", name)
    return _from(row) if row else None


async def of_kind(scope: Scope, kind: str) -> list[Destination]:
    rows = await scope.rows("SELECT * FROM destinations WHERE kind = %s ORDER BY name", kind)
    return [_from(row) for row in rows]


async def put(
    scope: Scope, name: str, kind: str, audience: Audience, settings: Json, sealed: bytes | None
) -> None:
    """Create or update a destination. An existing one keeps its secrets and its deliveries."""
    fields = {"tenants": None, **audience.model_dump(), "settings": as_json(settings)}
    fields |= {"name": name, "kind": kind, "sealed": sealed}
    await _change(scope, "saved", _UPSERT, **fields)


async def reseal(scope: Scope, name: str, sealed: bytes) -> None:
    await _change(
        scope, "rotated", "UPDATE destinations SET sealed = %s WHERE name = %s", sealed, name
    )


async def disable(scope: Scope, gone: Destination) -> None:
    """Disable a destination, unless its settings have changed since `gone` was read."""
    sql = "UPDATE destinations SET enabled = false WHERE name = %s AND settings::jsonb = %s::jsonb"
    await _change(scope, "disabled", f"{sql} AND enabled", gone.name, as_json(gone.settings))


async def remove(scope: Scope, names: Collection[str]) -> None:
    """Delete these destinations, along with their deliveries."""
    await _change(scope, "removed", "DELETE FROM destinations WHERE name = ANY (%s)", list(names))


async def _change(scope: Scope, verb: str, sql: str, /, *values: object, **named: object) -> None:
    """Run a change, and audit it without the settings, since a URL may hold a secret."""
    async with scope.transaction() as tx:
        for row in await tx.rows(f"{sql} RETURNING kind, name, enabled", *values, **named):
            action = f"{row['kind']}.{verb}"
            await audit.record(tx, None, action, row["name"], enabled=row["enabled"])


def _from(row: Row) -> Destination:
    return Destination(**{name: row[name] for name in Destination.__annotations__})
