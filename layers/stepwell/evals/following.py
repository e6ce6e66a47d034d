"""Following one run to its end. Whatever ends the wait, the run is not left going or waiting."""

import asyncio
import uuid
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from stepwell.client import AsyncClient
from stepwell.errors import Conflict, StepwellError
from stepwell.text import Json

_CANCEL_SECONDS = 15


@dataclass
class Ended:
    run: Json
    tools: list[str] = field(default_factory=list)
    awaited: str | None = None  # The tool whose wait for a person stopped it.
    timed_out: bool = False


@dataclass(frozen=True)
class Target:
    """The host that is under test."""

    client: AsyncClient
    tenant: str | None = None
    timeout: float = 300  # For each run.

    async def request(self, method: str, path: str, json: Any = None, **query: Any) -> Json:
        query |= {"tenant": self.tenant} if self.tenant else {}
        headers = {"idempotency-key": str(uuid.uuid4())}
        return await self.client.request(method, path, json=json, params=query, headers=headers)

    async def run(self, path: str, body: Json, approve: bool | None = None) -> Ended:
        """Start a run by this route. `approve` settles its approvals."""
        return await self.follow(await self.request("POST", path, body), approve)

    async def follow(self, run: Json, approve: bool | None = None) -> Ended:
        ended, finished = Ended(run), False
        try:
            async with asyncio.timeout(self.timeout):
                finished = await self._watch(ended, approve)
        except TimeoutError:
            ended.timed_out = True
        finally:
            if not finished:
                with suppress(StepwellError, TimeoutError):
                    await asyncio.wait_for(self.client.runs.cancel(run["id"]), _CANCEL_SECONDS)
        ended.run = (await self.client.runs.get(run["id"])).to_json()
        return ended

    async def _watch(self, ended: Ended, approve: bool | None) -> bool:
        """False if it waits for a person whom nobody stands in for."""
        async with aclosing(self.client.runs.events(ended.run["id"])) as events:
            async for event in events:
                if event.type == "tool.called":
                    ended.tools.append(event.data["tool"])
                elif event.type == "decision.requested":
                    if approve is None or event.data["kind"] != "approval":
                        ended.awaited = event.data["tool"]
                        return False
                    with suppress(Conflict):  # A real person was quicker.
                        await self.client.runs.decide(
                            ended.run["id"], event.data["id"], approve=approve
                        )
        return True

    def trouble(self, ended: Ended) -> str | None:
        """Why it has no answer."""
        if ended.timed_out:
            return f"it took over {self.timeout:g} seconds"
        if ended.run["status"] == "succeeded":
            return None
        return str((ended.run["error"] or {}).get("message", f"it was {ended.run['status']}"))
