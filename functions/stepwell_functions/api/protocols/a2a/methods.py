"""A2A's JSON-RPC methods. Each acts through `RunService`, which checks the caller's rights."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from a2a import types as a2a
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import Message as Proto

from stepwell.errors import RequestError, nearest
from stepwell.event_types import RUN_WAITING, TEXT_DONE, TEXT_RESET
from stepwell.runs.events import last_event_id
from stepwell.service.segments import Segment
from stepwell.text import Json
from stepwell_functions.api.dependencies import RequestContext, Services
from stepwell_functions.api.protocols.a2a import messages, replies
from stepwell_functions.api.protocols.a2a.cards import full_card
from stepwell_functions.api.protocols.a2a.errors import Code, RpcError, failure, failure_response
from stepwell_functions.api.protocols.a2a.tasks import ASKING, FINAL, Tasks
from stepwell_functions.api.protocols.a2a.updates import Updates
from stepwell_functions.api.streams import HEARTBEAT, TextStream, while_wanted

Params = TypeVar("Params", bound=Proto)
Batches = AsyncGenerator[list[a2a.StreamResponse], None]

_NO_PUSH = "Push notifications are not offered. Subscribe to the task, or set up a webhook."


@dataclass(frozen=True)
class _Call:
    services: Services
    request: Request
    tasks: Tasks
    params: Json

    @property
    def agent(self) -> str | None:
        return self.request.path_params.get("agent")

    async def send(self) -> Json:
        sent = self._read(a2a.SendMessageRequest())
        task, segment = await self._receive_message(sent)
        if not sent.configuration.return_immediately and not _has_ended_or_asks(task):
            await while_wanted(self._wait(segment), self.request)
            end = segment.end
            task = await (self.tasks.of(end) if end else self.tasks.get(segment.run_id))
        return {"task": _json(_trimmed(task, sent.configuration))}

    async def stream(self) -> Batches:
        sent = self._read(a2a.SendMessageRequest())
        task, segment = await self._receive_message(sent)
        segment.message = None  # A stream's updates are all of one task.
        return self._updates(
            _trimmed(task, sent.configuration), None if _has_ended_or_asks(task) else segment
        )

    async def subscribe(self) -> Batches:
        task, segment = await self._join(self._read(a2a.SubscribeToTaskRequest()).id)
        if task.status.state in FINAL.values():
            raise RpcError(Code.UNSUPPORTED_OPERATION, "The task has ended. Use GetTask.")
        return self._updates(task, segment)

    async def get(self) -> Json:
        asked = self._read(a2a.GetTaskRequest())
        return _json(_trimmed(await self.tasks.get(asked.id), asked))

    async def page(self) -> Json:
        asked = self._read(a2a.ListTasksRequest())
        page = await self.tasks.page(asked, self.agent)
        for task in page.tasks:
            _trimmed(task, asked)
            if not asked.include_artifacts:
                task.ClearField("artifacts")
        return {"tasks": [], "nextPageToken": "", "totalSize": 0} | _json(page)

    async def cancel(self) -> Json:
        run = await self.tasks.service.cancel(self._read(a2a.CancelTaskRequest()).id)
        if run.status != "cancelled":
            raise RpcError(Code.TASK_NOT_CANCELABLE, f"The task has already {run.status}.")
        return _json(await self.tasks.of(run))

    async def card(self) -> Json:
        return _json(await full_card(self.tasks.service, self.agent, self.tasks.base_url))

    def _read(self, shape: Params) -> Params:
        try:
            ParseDict(self.params, shape, ignore_unknown_fields=True)
        except (ParseError, OverflowError) as error:
            raise RequestError(f"params: {str(error)[:300]}") from None
        return shape

    async def _receive_message(self, sent: a2a.SendMessageRequest) -> tuple[a2a.Task, Segment]:
        service, message = self.tasks.service, sent.message
        messages.check(message)
        _trimmed(a2a.Task(), sent.configuration)  # A bad length is refused before a run starts.
        if sent.configuration.HasField("task_push_notification_config"):
            raise RpcError(Code.PUSH_NOTIFICATION_NOT_SUPPORTED, _NO_PUSH)
        if message.task_id:
            await replies.settle(service, message)
            return await self._join(message.task_id)
        request = messages.run_request(sent, self.agent, service.caller)
        accepted = await service.start(request, idempotency_key=message.message_id)
        task, segment = await self._join(accepted.run_id)
        segment.message = accepted.message
        own_run = await service.forwarded_to(accepted)
        return await self._join(own_run) if own_run else (task, segment)

    async def _join(self, id: str) -> tuple[a2a.Task, Segment]:
        """Return a task, and the segment that follows its events.

        The position in the events is read before the task, so that no event is missed between the
        two reads.
        """
        service = self.tasks.service
        after = await last_event_id(
            await service.scope_of(id), id, TEXT_DONE, TEXT_RESET, RUN_WAITING
        )
        return await self.tasks.get(id), Segment(service, id, after)

    async def _wait(self, segment: Segment) -> None:
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(self.services.platform.settings.wait_seconds),
                aclosing(segment.events(self.services.relay)) as batches,
            ):
                async for _ in batches:
                    pass

    async def _updates(self, task: a2a.Task, segment: Segment | None) -> Batches:
        yield [a2a.StreamResponse(task=task)]
        if segment:
            async with aclosing(
                Updates(self.tasks, task).follow(segment, self.services.relay)
            ) as rest:
                async for batch in rest:
                    yield batch


_REPLYING = {
    "SendMessage": _Call.send,
    "GetTask": _Call.get,
    "ListTasks": _Call.page,
    "CancelTask": _Call.cancel,
    "GetExtendedAgentCard": _Call.card,
}
_STREAMING = {"SendStreamingMessage": _Call.stream, "SubscribeToTask": _Call.subscribe}


async def answer(ctx: RequestContext, request: Request, body: Json, base_url: str) -> Response:
    id = body.get("id") if type(body.get("id")) in (str, int) else None
    try:
        method, params = _open(body, id, request.headers.get("a2a-version", ""))
        tenant = str(params.get("tenant") or ctx.named_tenant or ctx.caller.tenant)
        call = _Call(ctx.services, request, Tasks(ctx.service(tenant), base_url), params)
        if method in _STREAMING:
            return TextStream(_frames(id, await _STREAMING[method](call)), headers={})
        return JSONResponse(_success(id, await _REPLYING[method](call)))
    except Exception as error:
        return failure_response(id, error)


def _open(body: Json, id: Any, version: str) -> tuple[str, Json]:
    method, params = body.get("method"), body.get("params", {})
    if body.get("jsonrpc") != "2.0" or id is None or not isinstance(method, str):
        raise RpcError(
            Code.INVALID_REQUEST, 'A request needs "jsonrpc": "2.0", an id and a method.'
        )
    if version.split(".")[0] not in ("", "1") or method.startswith(("message/", "tasks/")):
        raise RpcError(Code.VERSION_NOT_SUPPORTED, "This agent speaks A2A 1.0.")
    if "PushNotificationConfig" in method:
        raise RpcError(Code.PUSH_NOTIFICATION_NOT_SUPPORTED, _NO_PUSH)
    if method not in (known := [*_REPLYING, *_STREAMING]):
        raise RpcError(Code.METHOD_NOT_FOUND, f"No such method. {nearest(method[:100], known)}")
    if not isinstance(params, dict):
        raise RequestError("params: should be an object.")
    return method, params


def _has_ended_or_asks(task: a2a.Task) -> bool:
    return task.status.state in (*FINAL.values(), *ASKING)


def _trimmed(
    task: a2a.Task, asked: a2a.SendMessageConfiguration | a2a.GetTaskRequest | a2a.ListTasksRequest
) -> a2a.Task:
    """Apply the request's `historyLength` to a task."""
    if asked.history_length < 0:
        raise RequestError("historyLength: must not be negative.")
    if asked.HasField("history_length") and not asked.history_length:
        task.ClearField("history")
    return task


def _json(message: Proto) -> Json:
    return dict(MessageToDict(message))


def _success(id: Any, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": id, "result": result}


async def _frames(id: Any, batches: Batches) -> AsyncGenerator[str, None]:
    try:
        async with aclosing(batches):
            async for batch in batches:
                yield "".join(_frame(_success(id, _json(it))) for it in batch) or HEARTBEAT
    except Exception as error:
        yield _frame(failure(id, error))


def _frame(body: Json) -> str:
    return f"data: {json.dumps(body, separators=(',', ':'))}\n\n"
