"""Converts a run's events into A2A task updates.

The answer is a single artifact, and each new reply of the agent replaces its content. That lets
text be withdrawn when a model call is retried.
"""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from a2a import types as a2a
from google.protobuf.json_format import MessageToDict

from stepwell.runs.events import Event, Relay
from stepwell.service.segments import Segment
from stepwell.text import Json
from stepwell_functions.api.protocols.a2a.tasks import ANSWER, Tasks, answer, timestamp

_AT_WORK = ("run.started", "run.resumed", "agent.handoff")


@dataclass
class Updates:
    tasks: Tasks
    task: a2a.Task  # The task as it was when the stream began.
    _said: str | None = None  # The answer's text that the client holds so far.
    _is_speaking: bool = False

    async def follow(
        self, segment: Segment, relay: Relay
    ) -> AsyncGenerator[list[a2a.StreamResponse], None]:
        """Yield batches of updates. An empty batch means that a heartbeat is due."""
        async with aclosing(segment.events(relay)) as batches:
            async for batch in batches:
                yield [update for event in batch for update in self._of(event)]
        if segment.end:
            yield list(self._ending(await self.tasks.of(segment.end)))

    def _of(self, event: Event) -> Iterator[a2a.StreamResponse]:
        if event.type == "text.delta":
            text, goes_on = event.data["text"], self._is_speaking
            self._said, self._is_speaking = (self._said or "") + text if goes_on else text, True
            yield self._artifact(answer(a2a.Part(text=text)), append=goes_on)
        elif event.type == "text.done":
            self._is_speaking = False
        elif event.type == "text.reset":
            self._said, self._is_speaking = "", False
            yield self._artifact(answer(a2a.Part(text="")))
        elif event.type in _AT_WORK:
            now = timestamp(datetime.now(UTC))
            status = a2a.TaskStatus(state=a2a.TaskState.TASK_STATE_WORKING, timestamp=now)
            yield self._status(status, {"agent": it} if (it := event.data.get("agent")) else {})

    def _ending(self, task: a2a.Task) -> Iterator[a2a.StreamResponse]:
        for artifact in task.artifacts:
            is_told = artifact.artifact_id == ANSWER and artifact.parts[0].text == self._said != ""
            rest = answer(a2a.Part(text="")) if is_told else artifact
            yield self._artifact(rest, append=is_told, last=True)
        yield self._status(task.status, MessageToDict(task.metadata))

    def _artifact(
        self, artifact: a2a.Artifact, *, append: bool = False, last: bool = False
    ) -> a2a.StreamResponse:
        update = a2a.TaskArtifactUpdateEvent(
            task_id=self.task.id,
            context_id=self.task.context_id,
            artifact=artifact,
            append=append,
            last_chunk=last,
        )
        return a2a.StreamResponse(artifact_update=update)

    def _status(self, status: a2a.TaskStatus, metadata: Json) -> a2a.StreamResponse:
        update = a2a.TaskStatusUpdateEvent(
            task_id=self.task.id, context_id=self.task.context_id, status=status, metadata=metadata
        )
        return a2a.StreamResponse(status_update=update)
