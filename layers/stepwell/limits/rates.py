"""Limits on requests a minute, for each user and for the whole tenant.

A minute begins with its first request. A refused request is not counted.
"""

import math

from stepwell.errors import TooManyRequests
from stepwell.project.sections.access import SharedLimits
from stepwell.store.database import Scope

_COUNT = """
    INSERT INTO rates AS old (user_id, anonymous, requests, resets_at)
    VALUES (%s, %s, 1, now() + interval '1 minute')
    ON CONFLICT (tenant, user_id, anonymous) DO UPDATE SET
        requests = CASE WHEN old.resets_at > now() THEN old.requests + 1 ELSE 1 END,
        resets_at = CASE WHEN old.resets_at > now() THEN old.resets_at ELSE excluded.resets_at END
    RETURNING requests, extract(epoch FROM resets_at - clock_timestamp()) AS seconds
"""


async def count_request(scope: Scope, limits: SharedLimits, user: str | None) -> None:
    """Count a request, or raise TooManyRequests. Requests that name no user count as one user's."""
    of_user = limits.user.requests_per_minute
    of_tenant = limits.tenant.requests_per_minute
    if not (of_user or of_tenant):
        return
    async with scope.transaction() as tx:
        if of_user:
            await _count(tx, "user", user or "", of_user)
        if of_tenant:
            await _count(tx, "tenant", "", of_tenant)


async def _count(tx: Scope, holder: str, user: str, most: int) -> None:
    [minute] = await tx.rows(_COUNT, user, holder == "user" and not user)
    if minute["requests"] > most:
        seconds = max(1, math.ceil(minute["seconds"]))
        raise TooManyRequests(
            f"This {holder} has made its {most} requests for the minute "
            f"(limits.{holder}.requests_per_minute). Try again in {seconds} s.",
            retry_after=seconds,
        )
