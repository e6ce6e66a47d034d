"""Answers `toolbox`'s requests about agents' code, and keeps recent runs suspended in memory.

A request carries the journaled `waves` that follow the one marked `after`, or all of them if that
is None. If this worker's copy of the run is elsewhere, it replies with the mark that it has.
`tools/code.py` is the caller's side.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stepwell.access.contexts import credentials_in
from stepwell.errors import RunError
from stepwell.frameworks.audit import Audit
from stepwell.frameworks.loading import Code, framework_environment
from stepwell.frameworks.session import Session, Stale
from stepwell.redaction import redact
from stepwell.text import Json, clean_json
from stepwell.tools.context import ToolContext
from stepwell.tools.spec import WaitFor

MAX_SESSIONS = 32
MAX_THREADS = 512
IDLE_SECONDS = 900  # A run may have been cancelled, or have finished on another worker.
_MAX_MESSAGE = 2000  # The characters of an error's message that are kept.


class _Warm(NamedTuple):
    session: Session
    used_at: float


_sessions: dict[tuple[str, str, str], _Warm] = {}  # The least recently used comes first.


def describe(root: Path, event: Json) -> Json:
    code = Code(root, event["code"])
    code.load()
    with framework_environment():
        code.hook_frameworks()
    return {"tool_names": code.tool_names()}


async def advance(root: Path, event: Json, caller: ToolContext) -> Json:
    async def work(session: Session) -> Json:
        return {"wave": clean_json(await session.advance(event["inputs"]))}

    return await _serve(root, event, caller, work)


async def call(root: Path, event: Json, caller: ToolContext) -> Json:
    async def work(session: Session) -> Json:
        outcome = await session.make_call(
            event["request"], event["arguments"], caller=caller, is_idempotent=event["idempotent"]
        )
        if isinstance(outcome, WaitFor):
            return {"wait_for": outcome.to_json()}
        return {"result": outcome.to_json()}

    return await _serve(root, event, caller, work)


async def _serve(
    root: Path, event: Json, caller: ToolContext, work: Callable[[Session], Awaitable[Json]]
) -> Json:
    key = caller.tenant, caller.run, event["instance"]
    _allow_parked_threads(asyncio.get_running_loop())
    warm = _sessions.get(key)
    if event["after"] is not None and not (warm and warm.session.mark == event["after"]):
        return {"has": warm and warm.session.mark}
    code = Code(root, event["code"])
    _sessions.pop(key, None)
    if warm and event["after"] is not None:
        session = warm.session
    else:
        if warm:
            warm.session.close()
        code.load()
        of_run = replace(caller, idempotency_key="", files={})
        session = Session(code, input=event["input"], caller=of_run)
    audit = Audit(code, is_on=event.get("audit", False))
    try:
        with framework_environment():
            await session.catch_up(event["waves"])
            with audit.watching(session, is_call="request" in event):
                reply = await work(session)
    except Stale:
        session.is_spent, reply = True, {"has": None}
    except RunError as error:
        session.is_spent = True
        message = redact(error.message, credentials_in(caller.context))[:_MAX_MESSAGE]
        reply = {"failure": clean_json({"code": error.code, "message": message})}
    except BaseException:
        session.close()
        raise
    if session.is_spent:
        session.close()
    else:
        _sessions[key] = _Warm(session, used_at=time.monotonic())
    _evict()
    return reply | {"findings": audit.findings} if audit.findings else reply


@cache
def _allow_parked_threads(loop: asyncio.AbstractEventLoop) -> None:
    """A suspended run may hold threads, and the default pool has only a few."""
    loop.set_default_executor(ThreadPoolExecutor(max_workers=MAX_THREADS))


def _evict() -> None:
    for key, warm in list(_sessions.items()):
        is_idle = time.monotonic() - warm.used_at > IDLE_SECONDS
        if is_idle or len(_sessions) > MAX_SESSIONS:
            _sessions.pop(key).session.close()
