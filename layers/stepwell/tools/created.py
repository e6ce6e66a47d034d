"""Stores the tools that a tenant's agents write with `create_tool`.

Versions are only ever appended. A rollback or a removal adds a version too.
"""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from stepwell.errors import NotFound
from stepwell.store import definitions
from stepwell.store.database import Row, Scope
from stepwell.tools.spec import ToolSpec

PREFIX = "created/"


class Case(BaseModel):
    model_config = ConfigDict(extra="forbid")

    arguments: dict[str, Any]
    expected: Any = Field(default=None, description="What the function must return.")
    error: str | None = Field(default=None, description="Or, text in the error that it must raise.")


class Source(BaseModel):
    name: str = Field(description="Agents know it as `created/NAME`.")
    description: str
    parameters: dict[str, Any] = Field(description="A JSON Schema.")
    code: str
    cases: list[Case]


class CreatedTool(Source):
    version: int
    created_at: datetime
    run: str | None = Field(description="The run that wrote this version.")
    restores: int | None = Field(description="The version that this one rolled back to.")


async def store(
    scope: Scope, source: Source, *, run: str | None = None, restores: int | None = None
) -> CreatedTool:
    settings = source.model_dump(include={"code", "cases"}) | {"run": run, "restores": restores}
    spec = ToolSpec(
        name=PREFIX + source.name,
        description=source.description,
        parameters=source.parameters,
        idempotent=True,  # Sandboxed code has no side effects.
        timeout=120,
        adapter="created",
        settings=settings,
    )
    await definitions.publish(scope, {("tool", spec.name): vars(spec)}, keep_others=True)
    return await get(scope, source.name)


async def find(scope: Scope, name: str) -> CreatedTool | None:
    rows = await definitions.versions(scope, "tool", PREFIX + name)
    return _view(rows[0]) if rows and rows[0]["body"] else None


async def get(scope: Scope, name: str) -> CreatedTool:
    if found := await find(scope, name):
        return found
    raise _unknown(name)


async def versions(scope: Scope, name: str) -> list[CreatedTool]:
    """Return a tool's versions, newest first, even if the tool has been removed."""
    if rows := await definitions.versions(scope, "tool", PREFIX + name):
        return [_view(row) for row in rows if row["body"]]
    raise _unknown(name)


async def by_name(scope: Scope, after: str, limit: int) -> list[CreatedTool]:
    rows = await scope.rows(
        """SELECT version, body, created_at FROM (
               SELECT DISTINCT ON (name) name, version, body, created_at FROM definitions
               WHERE kind = 'tool' AND starts_with(name, %s) AND name > %s
               ORDER BY name, version DESC
           ) AS latest WHERE body IS NOT NULL ORDER BY name LIMIT %s""",
        PREFIX,
        PREFIX + after,
        limit,
    )
    return [_view(row) for row in rows]


async def made_by(scope: Scope, run: str, since: int) -> dict[str, ToolSpec]:
    """Return the newest version of each tool that a run has written.

    The run's own revision, `since`, is too old to include them.
    """
    rows = await scope.rows(
        """SELECT DISTINCT ON (name) name, body FROM definitions
           WHERE revision > %s AND kind = 'tool' AND body -> 'settings' ->> 'run' = %s
           ORDER BY name, version DESC""",
        since,
        run,
    )
    return {row["name"]: ToolSpec.from_json(row["body"]) for row in rows}


async def roll_back(scope: Scope, name: str, version: int) -> CreatedTool:
    async with scope.transaction() as tx:
        await definitions.lock(tx)
        known = {it.version: it for it in await versions(tx, name)}
        if version not in known:
            raise NotFound(f"{name!r} has no version {version}.", code="version_not_found")
        if (current := await find(tx, name)) and version in (current.version, current.restores):
            return current
        return await store(tx, known[version], restores=version)


async def remove(scope: Scope, name: str) -> CreatedTool:
    tool = await get(scope, name)
    await definitions.publish(scope, {("tool", PREFIX + name): None}, keep_others=True)
    return tool


def _view(row: Row) -> CreatedTool:
    spec = ToolSpec.from_json(row["body"])
    return CreatedTool(
        name=spec.name.removeprefix(PREFIX),
        description=spec.description,
        parameters=spec.parameters,
        version=row["version"],
        created_at=row["created_at"],
        **spec.settings,
    )


def _unknown(name: str) -> NotFound:
    return NotFound(f"There is no created tool {name[:100]!r}.", code="tool_not_found")
