"""Handles an AG-UI request. An AG-UI run is a segment of a run, and a thread is a session."""

import hashlib
import json

from ag_ui.core import ResumeEntry, RunAgentInput

from stepwell.errors import RequestError
from stepwell.service.runs import RunService
from stepwell.service.segments import Segment, find_decision
from stepwell.text import Json
from stepwell_functions.api.dependencies import RequestContext
from stepwell_functions.api.protocols.chat.ag_ui.events import EventEncoder
from stepwell_functions.api.protocols.chat.ag_ui.request import (
    conversation_of,
    decision_of,
    run_request,
)
from stepwell_functions.api.protocols.chat.conversation import parsed
from stepwell_functions.api.protocols.chat.replies import SegmentStream


async def take_turn(
    ctx: RequestContext, body: Json, agent: str | None, user: str | None, *, base_url: str
) -> SegmentStream:
    service, given = ctx.service(), parsed(RunAgentInput, body)
    segment = await (
        _resume(service, given.resume) if given.resume else _say(service, given, agent, user)
    )
    return SegmentStream(ctx.services, segment, EventEncoder(given, segment, base_url=base_url))


async def _say(
    service: RunService, given: RunAgentInput, agent: str | None, user: str | None
) -> Segment:
    conversation = conversation_of(given)
    if segment := await Segment.after_results(service, conversation.after_input):
        return await segment.take_slot()
    request = run_request(given, conversation, agent=agent, user=user)
    key = hashlib.sha256(json.dumps([given.thread_id, given.run_id]).encode()).hexdigest()
    return await Segment.start(service, request, idempotency_key=key, resent=conversation.resent)


async def _resume(service: RunService, entries: list[ResumeEntry]) -> Segment:
    pending = [await find_decision(service, entry.interrupt_id) for entry in entries]
    if len({it.run for it in pending}) > 1:
        raise RequestError("resume: these interrupts are of different runs.")
    decisions = list(map(decision_of, entries, pending))
    segment = await Segment.after_decisions(service, pending[0].run, decisions)
    return await segment.take_slot()
