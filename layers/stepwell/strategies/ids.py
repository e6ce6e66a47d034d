"""Ids that stay apart when one strategy runs many times in a run, and that a replay repeats."""

from stepwell.engine.context import Run


async def fresh_id(run: Run, kind: str) -> str:
    return f"{kind}_{int(await run.random() * 16**12):012x}"
