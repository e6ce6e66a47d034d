"""Sends a remote agent one message, and polls its task until the task ends.

The run sleeps between polls, and a poll is safe to repeat. Once the task's id is stored, no crash
or outage causes the message to be sent again.
"""

import asyncio
import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from stepwell.errors import LoginNeeded, StepwellError, ToolError, Unavailable
from stepwell.host import ToolboxLost
from stepwell.text import Json, clean, clean_json
from stepwell.tools.a2a import LINGER_SECONDS
from stepwell.tools.a2a.files import collect
from stepwell.tools.a2a.questions import Question
from stepwell.tools.a2a.remote import TASK_NOT_FOUND, UNSUPPORTED, Refused, Remote
from stepwell.tools.a2a.wire import Interface, Part, Sent, Task
from stepwell.tools.binding import bound_arguments
from stepwell.tools.invocation import Invocation, Resumption
from stepwell.tools.spec import Outcome, Pause, Sleep, ToolResult

_POLL_SECONDS = 0.25
_LONGEST_SLEEP = 300
_ASKING = ("TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED")
_FAILURES = {
    "TASK_STATE_FAILED": "The agent's task failed.",
    "TASK_STATE_CANCELED": "The agent's task was cancelled.",
    "TASK_STATE_REJECTED": "The agent rejected the task.",
}


class Progress(BaseModel):
    """The state that is stored with the call while the run waits."""

    at: Interface | None
    task: str = ""
    context: str = ""
    sent: int = 0  # How many messages have been sent.
    since: float = 0  # When the last message was sent.
    asked: str = ""  # The digest of the last status that a person was asked about.
    question: Question | None = None  # The question that awaits an answer.


@dataclass(frozen=True)
class _Answer(ToolResult):
    """The agent's last words, with the file parts that have yet to be fetched."""

    parts: tuple[Part, ...] = ()


async def invoke(call: Invocation) -> Outcome:
    source = call.spec.name.partition("/")[0]
    try:
        remote = await Remote.of(call, call.revision.config.a2a[source])
        return await _redacting(remote)
    except (ToolError, Unavailable):
        raise
    except StepwellError as error:
        raise ToolError(f"Remote agent {source!r}: {error.message}") from error


async def _redacting(remote: Remote) -> Outcome:
    try:
        outcome = await _advance(remote)
    except ToolError as error:
        outcome = ToolResult(error.message, is_error=True)
    except ToolboxLost as lost:
        raise ToolboxLost(clean(remote.redacted(str(lost)))) from None
    if not isinstance(outcome, ToolResult):
        return outcome
    files, problems = await collect(remote, outcome.parts if isinstance(outcome, _Answer) else ())
    text = "\n".join(filter(None, [outcome.content, *problems]))
    return ToolResult(clean(remote.redacted(text)), outcome.is_error, files=tuple(files))


async def _advance(remote: Remote) -> Outcome:
    if not (resumed := remote.call.resumed):
        return await _RemoteTask(remote, Progress(at=await remote.find())).begin()
    remote_task = _RemoteTask(remote, Progress.model_validate(resumed.state))
    if question := remote_task.progress.question:
        return await remote_task.answer(question, resumed)
    return await remote_task.poll()


@dataclass(frozen=True)
class _RemoteTask:
    """One call's task at a remote agent, from the first message to the outcome."""

    remote: Remote
    progress: Progress

    async def begin(self) -> Outcome:
        call = self.remote.call
        if self.remote.agent.keep_context:
            whose = json.dumps([call.tenant, call.user, call.session, call.spec.name])
            self.progress.context = hashlib.sha256(whose.encode()).hexdigest()[:32]
        return await self._follow(await self._send({"text": call.arguments["message"]}))

    async def answer(self, question: Question, verdict: Resumption) -> Outcome:
        if not (part := question.reply(verdict)):
            why = f" Reason: {verdict.reason}" if verdict.reason else ""
            return await self._give_up(f"Nobody answered its question: {question.text}{why}")
        try:
            sent = await self._send(part)
        except ToolError as error:
            return await self._undelivered(question, error)
        self.progress.question = None
        return await self._follow(sent)

    async def poll(self) -> Outcome:
        try:
            task = await self.remote.get(self.progress.at, self.progress.task)
        except (StepwellError, ToolboxLost) as error:
            if isinstance(error, Refused) and error.failure.code == TASK_NOT_FOUND:
                raise ToolError("The agent has lost the task. It may have taken effect.") from None
            return await self._wait(f" The last look at it failed: {error}")
        return self._outcome(task) or await self._wait()

    async def _send(self, part: Json) -> Sent:
        call, progress = self.remote.call, self.progress
        message = {
            "messageId": call.idempotency_key + (f"-{progress.sent}" if progress.sent else ""),
            "taskId": progress.task,
            "contextId": progress.context,
            "parts": [part],
            "metadata": bound_arguments(self.remote.agent.bind, call),
        }
        progress.sent, progress.since = progress.sent + 1, time.time()
        return await self.remote.send(progress.at, {k: v for k, v in message.items() if v})

    async def _undelivered(self, question: Question, error: ToolError) -> Outcome:
        """Handle an answer that the agent did not accept.

        The person is asked again, unless the task has moved on.
        """
        if isinstance(error, Refused) and error.failure.code in (TASK_NOT_FOUND, UNSUPPORTED):
            self.progress.question, self.progress.asked = None, ""
            return await self.poll()
        return self._ask(question, f"{error.message}\n\n")

    async def _follow(self, sent: Sent) -> Outcome:
        if sent.task:
            self.progress.task, self.progress.context = sent.task.id, sent.task.context_id
            return self._outcome(sent.task) or await self._linger() or await self._wait()
        if sent.message:
            return _Answer(sent.message.without_files, parts=tuple(sent.message.files))
        raise ToolboxLost("the agent answered with neither a task nor a message")

    async def _linger(self) -> Outcome | None:
        """Poll briefly before sleeping, since many tasks finish sooner than a run could resume."""
        with suppress(TimeoutError, StepwellError, ToolboxLost, LoginNeeded):
            async with asyncio.timeout(LINGER_SECONDS):
                while True:
                    await asyncio.sleep(_POLL_SECONDS)
                    task = await self.remote.get(self.progress.at, self.progress.task)
                    if outcome := self._outcome(task):
                        return outcome
        return None

    def _outcome(self, task: Task) -> Outcome | None:
        status = task.status
        made = "\n\n".join(filter(None, (artifact.without_files for artifact in task.artifacts)))
        said = status.message.without_files
        parts = tuple(part for it in (*task.artifacts, status.message) for part in it.files)
        if status.state == "TASK_STATE_COMPLETED":
            told = "\n\n".join(dict.fromkeys(filter(None, [made, said])))
            if not told and not parts:
                return ToolResult("The agent finished, and said nothing.")
            return _Answer(told, parts=parts)
        if failure := _FAILURES.get(status.state):
            return _Answer(f"{failure} {said}\n\n{made}".strip(), is_error=True, parts=parts)
        # For a moment after its answer, a task may still show the same question.
        if status.state in _ASKING and status.mark != self.progress.asked:
            self.progress.asked = status.mark
            return self._ask(Question.of(status))
        return None

    def _ask(self, question: Question, preface: str = "") -> Pause:
        question.text = self.remote.redacted(question.text)  # The question is stored with the call.
        self.progress.question = question
        details = question.details | {"message": self.remote.redacted(preface + question.text)}
        return Pause(question.kind, clean_json(details), clean_json(self.progress.model_dump()))

    async def _wait(self, trouble: str = "") -> Outcome:
        waited, most = time.time() - self.progress.since, self.remote.agent.wait_seconds
        if waited >= most:
            return await self._give_up(f"The agent was not done in {most:g} seconds.{trouble}")
        seconds = min(max(waited / 4, 1), _LONGEST_SLEEP, most - waited)
        return Sleep(seconds, clean_json(self.progress.model_dump()))

    async def _give_up(self, why: str) -> ToolResult:
        fate = "could not be cancelled, and may go on"
        with suppress(StepwellError, ToolboxLost, LoginNeeded):
            task = await self.remote.cancel(self.progress.at, self.progress.task)
            if task.status.state == "TASK_STATE_CANCELED":
                fate = "was cancelled, and may have had some effect"
        return ToolResult(f"{why}\nIts task {fate}.", is_error=True)
