"""Look-ups: how a strategy reaches Stepwell's own tables.

One is made in `step`, and what it returns is journaled, so a replay sees what the first attempt
saw. A crash before that commit makes it again: one that writes must make that harmless.
"""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from stepwell.engine.effects import Effect
from stepwell.host import Host
from stepwell.memory import scratchpad
from stepwell.project.config import Agent
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision


@dataclass(frozen=True)
class LookupContext:
    """What a look-up works with."""

    host: Host
    scope: Scope
    revision: Revision
    agent: Agent
    run: str
    key: str  # The effect's, and so the same in every attempt.
    user: str | None
    session: str
    emit: Callable[..., None]  # Takes an event's type and fields. It commits with the outcome.


Function = Callable[
    ..., Awaitable[Any]
]  # Takes a `LookupContext` and JSON keywords, and returns JSON.


@dataclass
class Lookup(Effect):
    """Known to the journal by its function's name, which therefore must not change."""

    kind = "lookup"
    agent: Agent
    function: Function
    arguments: dict[str, Any]

    def identity(self) -> Any:
        return [self.agent.name, self.function.__name__, json.dumps(self.arguments, sort_keys=True)]


# The look-ups behind a strategy's `write_note` and `read_notes`.


async def write_note(reach: LookupContext, name: str, text: str, append: bool) -> dict[str, int]:
    return await scratchpad.write(
        reach.scope, reach.run, reach.key, name, text, append=append, in_step=True
    )


async def read_notes(reach: LookupContext) -> dict[str, str]:
    return await scratchpad.read(reach.scope, reach.run)
