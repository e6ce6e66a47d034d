"""Caches the results of tools that set `cache`.

Errors and results with files are not cached, and tenants share nothing.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from stepwell.errors import Unavailable
from stepwell.tools.invocation import Invocation
from stepwell.tools.spec import Outcome, ToolResult
from stepwell.tools.workspace import Workspace

_KEEP = """
    WITH swept AS (
        DELETE FROM tool_cache WHERE key IN (
            SELECT key FROM tool_cache WHERE expires_at < now() AND key <> %(key)s
            LIMIT 100 FOR UPDATE SKIP LOCKED
        )
    )
    INSERT INTO tool_cache (key, user_id, run, content, expires_at)
    SELECT %(key)s, %(user)s, id, %(content)s, now() + %(life)s
    FROM runs WHERE id = %(run)s FOR KEY SHARE
    ON CONFLICT (tenant, key) DO UPDATE
    SET run = excluded.run, content = %(content)s, expires_at = now() + %(life)s
"""


async def cached(call: Invocation, make: Callable[[Invocation], Awaitable[Outcome]]) -> Outcome:
    """Return a cached result, or call `make` and cache what it returns.

    A resumed call skips the cache, because its result depends on one person's answer.
    """
    if not (seconds := call.spec.cache) or call.resumed:
        return await make(call)
    key = await _key(call)
    sql = "SELECT content FROM tool_cache WHERE key = %s AND expires_at > now()"
    if (content := await call.scope.value(sql, key)) is not None:
        return ToolResult(content)
    outcome = await make(call)
    if isinstance(outcome, ToolResult) and outcome == ToolResult(outcome.content):
        user = None if call.spec.cache_shared else call.user or ""
        life = timedelta(seconds=seconds)
        # If this were raised, the caller would think that the tool had not run.
        with suppress(Unavailable):
            await call.scope.rows(
                _KEEP, key=key, user=user, run=call.run, content=outcome.content, life=life
            )
    return outcome


async def _key(call: Invocation) -> bytes:
    """Hash what a result depends on. The revision is included, so a deploy starts a fresh cache."""
    whose = None if call.spec.cache_shared else [call.user, call.context]
    parts = [call.revision.number, call.spec.name, call.arguments, whose]
    if call.spec.reads_files:  # The arguments name a file, but do not say what is in it.
        files = await Workspace.of(call.scope, call).files()
        parts += [[file.path, file.sha256] for file in files.values()]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()
