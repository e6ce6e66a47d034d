"""How a step makes a look-up and opens a tool call.

Each emits its events last, so that they commit with its entry: record that before any other await.
"""

from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from stepwell.errors import RunError, ToolError
from stepwell.host import Json
from stepwell.memory.sessions import shown_arguments
from stepwell.runs.asking import Surroundings
from stepwell.runs.effects import Call, Effect, encode_error
from stepwell.runs.lookups import Lookup, Reach
from stepwell.text import clean_json
from stepwell.tools.arguments import parse_arguments
from stepwell.tools.gates import is_gated
from stepwell.world import Contact


async def reach_out(
    within: Surroundings, key: str, effect: Effect, make: Callable[[], Awaitable[Any]]
) -> Any:
    return await within.platform.world.reach(Contact(effect.kind, key, effect, within), make)


async def look_up(within: Surroundings, key: str, lookup: Lookup) -> Json:
    platform, progress, run = within.platform, within.progress, within.progress.run
    events: list[tuple[str, Json]] = []
    reach = Reach(
        *(platform.host, platform.database.tenant(run.tenant), progress.revision, lookup.agent),
        *(run.id, key, run.user, run.session),
        emit=lambda type, /, **data: events.append((type, data)),
    )
    make = partial(lookup.function, reach, **lookup.arguments)
    try:
        value = await reach_out(within, key, lookup, make)
        outcome = {"value": clean_json(to_jsonable_python(value))}
    except RunError as error:
        outcome = encode_error(error)
    for type, data in events:
        within.journal.emit(type, **data)
    return outcome


async def open_call(within: Surroundings, key: str, effect: Call) -> Json | None:
    """Leaves the call for `tool` to make. Returns an outcome only if it is refused at once."""
    progress, journal, agent = within.progress, within.journal, effect.agent
    catalog, revision = within.platform.catalog, progress.revision
    call = await progress.guard.call(agent, effect.call, journal.emit)
    offer = await catalog.offer(revision, agent.tools, progress.run.id)
    if listed := offer.tools.get(call.tool):
        gated = await is_gated(catalog, revision, agent.approve, listed)
    else:
        gated = any(fnmatchcase(call.tool, pattern) for pattern in agent.approve)
    named = {"id": call.id, "tool": call.tool}
    journal.emit("tool.called", **named, arguments=shown_arguments(call))
    try:
        if spec := effect.client_tool:
            parse_arguments(spec, call.arguments)  # The executor does not know its schema.
        else:
            spec = offer.find(call.tool)
    except ToolError as error:
        refusal = {"content": error.message, "is_error": True}
        journal.emit("tool.result", **named, **refusal, truncated=False)
        return {"call_id": call.id, **refusal}
    journal.open_call(
        **named,
        key=key,
        fingerprint=effect.fingerprint,
        agent=agent.name,
        arguments=call.arguments,
        timeout=spec.timeout,
        member_limits={cap.agent: cap.usd for cap in within.member_caps} or None,
        gated=gated,
        by_client=effect.client_tool is not None,
    )
    return None
