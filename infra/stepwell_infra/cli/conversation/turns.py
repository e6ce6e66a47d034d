"""Follows a run until it ends or must be left waiting. Ctrl-C cancels the command's own run."""

import asyncio
import json
import uuid
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from stepwell.client import AsyncClient, Event, Run
from stepwell.client.resources.runs import Decision, Joined
from stepwell.errors import Unavailable
from stepwell.text import Json
from stepwell_infra.cli import terminal
from stepwell_infra.cli.conversation.approval import (
    ask_for_decision,
    how_to_settle,
    how_to_signal,
    settle,
)
from stepwell_infra.cli.conversation.display import TINY_MODEL, Display
from stepwell_infra.cli.conversation.files import FileSaver
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.signals import Interrupted, interruptible
from stepwell_infra.local.model import DEFAULT_MODEL

_CANCEL_SECONDS = 3


class Turns:
    """Starts and follows runs. Each public method returns the run's last known state."""

    def __init__(
        self,
        client: AsyncClient,
        *,
        as_json: bool = False,
        answers: bool = True,
        markdown: bool = False,
        with_model: bool = True,
        files: FileSaver | None = None,
    ) -> None:
        self._client = client
        self._as_json = as_json
        self._files = files or FileSaver()
        self._new_display = partial(Display, answer=answers and not as_json, markdown=markdown)
        self._told_tiny = not with_model
        self._is_own_turn = (
            False  # The run has this command's message, so it is its session's latest.
        )

    async def take(self, text: str, **fields: Any) -> Run:
        key = str(uuid.uuid4())
        self._is_own_turn = True
        try:
            async with interruptible():
                run = await self._client.runs.start(text, idempotency_key=key, **fields)
        except Interrupted:
            return await self._cancel_interrupted_start(text, key, fields)
        return await self.follow(run.id, joined=run.joined)

    async def follow(
        self, run_id: str, since_decision: str | None = None, *, joined: Joined | None = None
    ) -> Run:
        display = self._new_display()
        try:
            async with interruptible():
                own_run = await self._watch(run_id, display, since_decision, joined=joined)
                if own_run:
                    run_id, display = own_run, self._new_display()
                    await self._watch(run_id, display, None)
                run = await self._client.runs.get(run_id)
        except Interrupted:
            run = await self._client.runs.cancel(run_id)
        except Unavailable as error:
            raise Unavailable(f"{error.message} The run, {run_id}, goes on.") from error
        finally:
            display.end_line()
        return await self._report(run, display)

    async def observe(self, run_id: str, *, since_signal: str | None = None) -> Run:
        """Follow a run that someone else started. Ctrl-C ends only the command.

        With `since_signal`, what came before the run's wait for that key is not shown.
        """
        display = self._new_display()
        try:
            await self._watch(run_id, display, since_signal)
        finally:
            display.end_line()
        return await self._report(await self._client.runs.get(run_id), display)

    async def _cancel_interrupted_start(self, text: str, key: str, fields: Json) -> Run:
        """Cancel the run of a start request that was interrupted.

        The request may have arrived. Repeating it with the same idempotency key gives the run's id.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                run = await self._client.runs.start(text, idempotency_key=key, **fields)
                return await self._report(await self._client.runs.cancel(run.id), Display())
        raise Unavailable("Stepwell did not answer. If the run did start, it was not cancelled.")

    async def _report(self, run: Run, display: Display) -> Run:
        if run.pending:
            terminal.warn(how_to_settle(run["pending"]))
        if run.waits:
            terminal.warn(how_to_signal(run["waits"]))
        display.finish(run)
        if self._as_json:
            listing.print_json(run.to_json())
        await self._files.save(self._client, run)
        return run

    async def _watch(
        self,
        run_id: str,
        display: Display,
        hidden_until: str | None,
        *,
        joined: Joined | None = None,
    ) -> str | None:
        """Show the run's events. If the `joined` message starts its own run, return that id."""
        after = joined.after if joined else 0
        pending: dict[str, Json] = {}
        waiting_calls: set[str] = set()
        async with aclosing(self._client.runs.events(run_id)) as events:
            async for event in events:
                _track(pending, event)
                if event.type == "tool.waiting":
                    waiting_calls.add(event.data["id"])
                if event.id <= after:  # It was shown before the user's latest message.
                    continue
                if hidden_until:
                    if _is_about(event, hidden_until):
                        hidden_until = None
                    continue
                display.show(event)
                own_run = joined.forwarded_to(event) if joined else None
                if own_run:
                    return own_run
                if event.type in ("run.started", "run.routed"):
                    await self._mention_tiny_model(event.data["agent"])
                elif event.type == "run.waiting" and (
                    not await self._settled(run_id, pending)
                    or await self._awaits_signal(run_id, waiting_calls)
                ):
                    break
        return None

    async def _awaits_signal(self, run_id: str, calls: set[str]) -> bool:
        """Whether the run is parked, and one of these calls still waits for its signal."""
        if not calls:
            return False
        run = await self._client.runs.get(run_id)
        return run.status == "waiting" and any(wait.call in calls for wait in run.waits)

    async def _settled(self, run_id: str, pending: dict[str, Json]) -> bool:
        """Ask about each decision that is still pending, and return whether all are settled.

        The events may be old, so decisions that have been settled since are dropped first.
        """
        run = await self._client.runs.get(run_id)
        unsettled = {it.id: it for it in run.pending if it.id in pending}
        if not (unsettled and terminal.is_attended()):
            return not unsettled
        refusals = {it.id: it.refusal for it in await self._client.decisions.list(run=run_id)}
        with suppress(EOFError):
            for id, current in list(unsettled.items()):
                if refusal := refusals.get(id):
                    terminal.note(refusal)
                    continue
                decision = pending[id] | current.model_dump(mode="json", include={"said_since"})
                if self._is_own_turn and _is_question(current):
                    await ask_for_decision(decision, partial(self._reply, run, id))
                else:
                    await settle(self._client, decision)
                del pending[id], unsettled[id]
        return not unsettled

    async def _reply(
        self, run: Run, decision_id: str, *, approve: bool, answer: Any = None
    ) -> None:
        """Send an answer as a message, which need not be one of the question's options."""
        if not approve:
            await self._client.runs.decide(run.id, decision_id, approve=False)
            return
        text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
        taker = await self._client.runs.start(text, session=run.session, user=run.user)
        if taker.id != run.id:
            terminal.warn(f"The question is no longer open, so your reply went to {taker.id}.")

    async def _mention_tiny_model(self, name: str | None) -> None:
        if name and not self._told_tiny:
            models = {agent.name: agent.model for agent in await self._client.agents.list()}
            if models.get(name) == DEFAULT_MODEL:
                self._told_tiny = True
                terminal.warn(TINY_MODEL)


def _is_about(event: Event, name: str) -> bool:
    """Whether the event settles the decision with this id, or begins the wait for this key."""
    field = {"decision.settled": "id", "tool.waiting": "signal"}.get(event.type)
    return field is not None and event.data[field] == name


def first_question(run: Run) -> Decision | None:
    """Return the question that the session's next message would answer, if the run has one."""
    return next(filter(_is_question, run.pending), None)


def _is_question(decision: Decision) -> bool:
    return (decision.kind, decision.tool) == ("question", "ask_user")


def _track(pending: dict[str, Json], event: Event) -> None:
    if event.type == "decision.requested":
        pending[event.data["id"]] = event.data
    elif event.type == "decision.settled":
        pending.pop(event.data["id"], None)
