"""Ids for the graphs and tool calls that a strategy makes."""

from stepwell.engine.context import Run


async def fresh_id(run: Run, kind: str) -> str:
    """Return an id that is unique within the run, and is the same when the run is replayed."""
    return f"{kind}_{int(await run.random() * 16**12):012x}"
