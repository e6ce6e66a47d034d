"""The limits in force, and what is left of each."""

from datetime import datetime

from pydantic import BaseModel, Field

from stepwell.project.sections.access import Quota, SharedLimits
from stepwell.store.database import Scope

_MINUTE = """
    SELECT requests, resets_at FROM rates
    WHERE user_id = %s AND anonymous = %s AND resets_at > now()
"""
_RUNNING = "SELECT count(*) FROM runs WHERE status = 'running' AND (%s OR user_id = %s)"
_QUOTAS = "SELECT * FROM purses(%s, NULL) WHERE holder = %s"


class Gauge(BaseModel):
    limit: float
    used: float = 0
    reserved: float = Field(default=0, description="By model calls that are under way.")
    left: float
    resets_at: datetime | None = None

    @classmethod
    def of(
        cls, limit: float, used: float = 0, reserved: float = 0, resets_at: datetime | None = None
    ) -> "Gauge":
        used, reserved = round(used, 9), round(reserved, 9)
        left = max(0, round(limit - used - reserved, 9))
        return cls(limit=limit, used=used, reserved=reserved, left=left, resets_at=resets_at)


class LimitsView(BaseModel):
    """By the names in stepwell.yaml. One that is not set is absent."""

    tenant: dict[str, Gauge] | None = Field(description="Not for an end user or a limited key.")
    user: dict[str, Gauge] = Field(
        description="The named user's, or else those of all runs that name no user."
    )


async def get_limits(
    scope: Scope, limits: SharedLimits, user: str | None, *, with_tenant: bool
) -> LimitsView:
    """Report a user's limits, and the tenant's too if the caller may see those."""
    return LimitsView(
        tenant=await _gauges(scope, limits.tenant, "tenant", "") if with_tenant else None,
        user=await _gauges(scope, limits.user, "user", user or ""),
    )


def _untouched(quota: Quota) -> dict[str, Gauge]:
    return {name: Gauge.of(limit) for name, limit in quota if limit is not None}


async def _gauges(scope: Scope, quota: Quota, holder: str, user: str) -> dict[str, Gauge]:
    gauges = _untouched(quota)
    most, is_anonymous = quota.requests_per_minute, holder == "user" and not user
    minute = await scope.row(_MINUTE, user, is_anonymous) if most else None
    if most and minute:
        gauges["requests_per_minute"] = Gauge.of(
            most, used=minute["requests"], resets_at=minute["resets_at"]
        )
    if quota.runs:
        gauges["runs"] = Gauge.of(quota.runs, await scope.value(_RUNNING, holder == "tenant", user))
    for row in await scope.rows(_QUOTAS, user, holder):
        gauges[f"usd_per_{row['period']}"] = Gauge.of(
            row["usd"], used=row["spent"], reserved=row["reserved"], resets_at=row["resets_at"]
        )
    return gauges
