"""Pydantic AI by itself, which keeps its conversation in memory and so survives no crash."""

import asyncio

from framework_project.adder import agent
from peer import Stopwatch, prompts
from pydantic_ai import (
    FunctionToolResultEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UsageLimits,
)

UNLIMITED = UsageLimits(request_limit=None)
_stopwatches = []


async def note_events(_context, events):
    stopwatch = _stopwatches[-1]
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)):
                stopwatch.note(text)
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                stopwatch.note(text)
            case FunctionToolResultEvent():
                stopwatch.note(None)


async def serve(run):
    for prompt in prompts():
        _stopwatches.append(Stopwatch())
        await run(prompt)
        _stopwatches.pop().report()


async def run_bare(prompt):
    await agent.run(prompt, usage_limits=UNLIMITED, event_stream_handler=note_events)


if __name__ == "__main__":
    asyncio.run(serve(run_bare))
