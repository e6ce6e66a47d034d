"""What runs wait for. Settling one returns at once, and `runs.wait` follows the run from there."""

from collections.abc import AsyncGenerator
from typing import Any, Literal

from stepwell.client.modes import Awaited, Mode, Resource, many, one
from stepwell.client.resources.runs import Decision, Run, Runs
from stepwell.client.wire import given
from stepwell.text import Json


class Decisions(Resource[Mode]):
    @many
    def list(
        self,
        *,
        status: Literal["pending", "approved", "denied", "expired", "withdrawn"] = "pending",
        run: str | None = None,
        session: str | None = None,
        user: str | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[Decision, None]:
        """Newest first."""
        query = given(status=status, run=run, session=session, user=user)
        return self._wire.pages(Decision, "GET /v1/decisions", limit=limit, **query)

    @one
    async def approve(self, decision: Decision, *, arguments: Json | None = None) -> Run:
        """`arguments` take the place of the model's."""
        return await self._settle(decision, approve=True, arguments=arguments)

    @one
    async def answer(self, decision: Decision, answer: Any) -> Run:
        return await self._settle(decision, approve=True, answer=answer)

    @one
    async def deny(self, decision: Decision, *, reason: str | None = None) -> Run:
        """The agent is told the `reason`."""
        return await self._settle(decision, approve=False, reason=reason)

    async def _settle(self, decision: Decision, **verdict: Any) -> Run:
        return await Runs(self._wire, Awaited).decide(decision.run, decision.id, **verdict)
