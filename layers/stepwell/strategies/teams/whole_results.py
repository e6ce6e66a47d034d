"""Reads a long tool result in full, for a strategy that passes it on as data.

The journal holds only the preview that a model is shown.
"""

import re

from stepwell.engine.context import Run
from stepwell.engine.lookups import LookupContext
from stepwell.engine.task import Task
from stepwell.models.messages import ToolMessage
from stepwell.tools.results import has_previews


async def in_full(run: Run, task: Task, result: ToolMessage) -> str:
    note = result.content.rpartition("\n")[2]
    if has_previews([result]) and (stored := re.search(r'id "run_\w+/([\d.]+)"', note)):
        return str(await run.look_up(task, whole_result, key=stored[1]) or result.content)
    return result.content


async def whole_result(ctx: LookupContext, key: str) -> str | None:
    sql = "SELECT content FROM results WHERE run = %s AND key = %s"
    content: str | None = await ctx.scope.value(sql, ctx.run, key)
    return content
