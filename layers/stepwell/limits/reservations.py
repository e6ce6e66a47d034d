"""Paying for a model call that is made outside a step: its worst case first, in case it dies."""

from collections.abc import Callable
from dataclasses import dataclass

from stepwell.errors import LimitExceeded, RunError
from stepwell.limits.caps import Cap, caps_of_run
from stepwell.limits.quotas import Backoff, Shortfall
from stepwell.limits.usage import WHOLE_RUN, AgentUsage
from stepwell.project.config import UsdLimit
from stepwell.store.database import Scope

PATIENCE_SECONDS = 30

_LOCK = """
    SELECT status, usd, limits, has_default_limit, agent_usage, usd_per_run, shared,
        (SELECT member_limits FROM calls WHERE run = r.id AND key = %(call)s) AS member_limits
    FROM lock_run(%(run)s) r, dollar_terms(r)
"""
# What the last step set aside for the next would be in this call's way, and then out of date.
_RELEASE = "UPDATE runs SET reserved_usd = 0 WHERE id = %s AND NOT stepping"
_CHARGE = """
    UPDATE runs SET
        usd = usd + %(usd)s, advanced_usd = greatest(0, advanced_usd + %(advanced)s),
        input_tokens = input_tokens + %(input_tokens)s,
        output_tokens = output_tokens + %(output_tokens)s,
        agent_usage = add_usage(agent_usage, (
            SELECT jsonb_object_agg('usd:' || agent, %(usd)s::float) FROM (
                SELECT '' UNION ALL SELECT jsonb_object_keys(member_limits) FROM calls
                WHERE run = %(run)s AND key = %(call)s
            ) payers (agent)
        ))
    WHERE id = %(run)s AND turn IS NULL
"""


@dataclass(frozen=True)
class Standing:
    running: bool
    caps: list[Cap]  # The run's own, and those of the members that the call works for.
    usage: AgentUsage
    shared: bool


async def advance(
    scope: Scope,
    run: str,
    limit: UsdLimit,
    price: Callable[[Standing], float],
    *,
    call: str | None = None,
) -> float:
    """Charge what `price` asks, once every purse has room. It raises if the run itself has none.

    `call` is the key of the tool call that needs the model, if a tool does.
    """
    patience = Backoff(PATIENCE_SECONDS)
    while True:
        async with scope.transaction() as tx:
            usd, short = await _try(tx, run, limit, price, call)
        if not short:
            return usd
        if usd > short.unspent:
            raise short.error()
        if not await patience.wait():
            problem = "Other model calls have reserved what is left of the budget. Try again."
            raise LimitExceeded(problem, code="budget_reserved")


async def settle(
    scope: Scope,
    run: str,
    advanced: float,
    usd: float,
    tokens: tuple[int, int] = (0, 0),
    *,
    call: str | None = None,
) -> None:
    """Put the cost in the place of the worst case."""
    await scope.rows(
        _CHARGE,
        run=run,
        call=call,
        usd=usd - advanced,
        advanced=-advanced,
        input_tokens=tokens[0],
        output_tokens=tokens[1],
    )


async def _try(
    tx: Scope, run: str, limit: UsdLimit, price: Callable[[Standing], float], call: str | None
) -> tuple[float, Shortfall | None]:
    row = await tx.row(_LOCK, run=run, call=call)
    if not row:
        raise RunError("The run has been deleted.")
    if row["limits"]:  # A retry or a fork has the agent's limits of its own day.
        limit = row["limits"]["usd"]
    caps = caps_of_run(limit, row["usd_per_run"], has_default=row["has_default_limit"])
    caps += [Cap(usd, agent) for agent, usd in (row["member_limits"] or {}).items()]
    usage = AgentUsage(row["agent_usage"] | {f"usd:{WHOLE_RUN}": row["usd"]})
    usd = price(Standing(row["status"] == "running", caps, usage, row["shared"]))
    if row["shared"]:
        await tx.rows(_RELEASE, run)
        if short := await tx.value("SELECT shortfall(%s, %s)", run, usd):
            return usd, Shortfall(**short)
    await tx.rows(
        _CHARGE, run=run, call=call, usd=usd, advanced=usd, input_tokens=0, output_tokens=0
    )
    return usd, None
