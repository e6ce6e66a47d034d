"""Chores: background work that needs a model.

A chore is a run of one of Stepwell's own strategies, so it is durable, held to its agent's limits
and erased with its user. It is in no list unless asked for, and nobody is told when it ends.
"""

from typing import Any

from stepwell.project.config import StrategyChoice
from stepwell.runs.platform import Platform
from stepwell.runs.start import RunRequest, start
from stepwell.store.database import Row


async def start_chore(
    platform: Platform,
    after: Row,
    strategy: str,
    *,
    lane: str = "",
    attempt: int = 1,
    **parameters: Any,
) -> None:
    """Start `strategy` for the run `after`, as its user and on its agent's model, once an attempt.

    A user's chores of one strategy and `lane` take turns.
    """
    revision = await platform.definitions.latest(after["tenant"])
    if after["agent"] not in revision.agents:
        return
    request = RunRequest(
        input=f"After {after['id']}",
        agent=after["agent"],
        user=after["user_id"] or None,
        session=f"stepwell:{strategy}:{lane}"[:256],
        strategy=StrategyChoice(name=strategy, **parameters),
    )
    key = f"stepwell:{strategy}:{after['id']}" + (f":{attempt}" if attempt > 1 else "")
    await start(
        platform,
        after["tenant"],
        request,
        idempotency_key=key,
        internal=True,
        chore=True,
        chore_of=after["chore_of"] or after["id"],
    )
