"""Reports usage from the daily totals, which include chores and outlive the runs themselves."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from pydantic import Field

from stepwell.errors import RequestError, nearest
from stepwell.runs.cost import Cost
from stepwell.store.database import Scope
from stepwell.store.pages import Page

_GROUPS = {
    "day": "day",
    "tenant": "tenant",
    "user": "nullif(user_id, '')",
    "agent": "nullif(agent, '')",
}
_SUMMED = ("runs", "chores", *(it for it in Cost.model_fields if not it.startswith("estimated_")))
_SUMS = ", ".join(f"sum({column}) AS {column}" for column in _SUMMED)
_FROM = """
    FROM usage_between(%(everyone)s, %(since)s, %(until)s)
    WHERE user_id = coalesce(%(user)s, user_id) AND agent = coalesce(%(agent)s, agent)
"""


class UsageRow(Cost):
    """Of `day`, `tenant`, `user` and `agent`, those that it is not grouped by are null."""

    day: date | None = None
    tenant: str | None = None
    user: str | None = None
    agent: str | None = None
    runs: int
    chores: int = Field(description="Runs that Stepwell started for itself. The figures have both.")


@dataclass(frozen=True)
class UsageQuery:
    """Which usage to report, and what to group it `by`. `everyone` covers every tenant."""

    by: Collection[str]
    since: date
    until: date  # This day is included.
    everyone: bool = False
    user: str | None = None
    agent: str | None = None

    def __post_init__(self) -> None:
        if unknown := next((name for name in self.by if name not in _GROUPS), None):
            raise RequestError(f"by: can't group by {unknown[:50]!r}. {nearest(unknown, _GROUPS)}")
        if self.since > self.until:
            raise RequestError(f"since: {self.since} is after until, which is {self.until}.")

    @property
    def groups(self) -> list[str]:
        return [name for name in _GROUPS if name in self.by]

    @property
    def columns(self) -> list[str]:
        return [*self.groups, "runs", "chores", *Cost.model_fields]


async def list_usage(
    scope: Scope, query: UsageQuery, cursor: str | None, limit: int
) -> Page[UsageRow]:
    skip = int(cursor or 0)
    rows = await scope.rows(_select(query.groups), **vars(query), limit=limit + 1, skip=skip)
    items = [UsageRow.model_validate(row).priced(scope.database.settings) for row in rows[:limit]]
    return Page(items, str(skip + limit) if len(rows) > limit else None)


def _select(groups: list[str]) -> str:
    shown = "".join(f'{_GROUPS[name]} AS "{name}", ' for name in groups)
    keys = ", ".join(_GROUPS[name] for name in groups)
    grouping = f"GROUP BY {keys} ORDER BY {keys}" if keys else "HAVING count(*) > 0"
    return f"SELECT {shown}{_SUMS} {_FROM} {grouping} LIMIT %(limit)s OFFSET %(skip)s"
