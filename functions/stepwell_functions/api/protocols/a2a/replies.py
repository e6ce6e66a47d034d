"""Presents a waiting task's decisions as a question, and settles them from the reply.

The reply's message id is stored on a decision before that is settled, so that a retried "yes"
cannot approve the next decision.
"""

from contextlib import suppress
from typing import Any

from a2a import types as a2a
from pydantic import BaseModel, Field

from stepwell.errors import Conflict, RequestError
from stepwell.project.schemas import schema_problems
from stepwell.runs.decisions import Decision
from stepwell.runs.views import DecisionView, RunView
from stepwell.service.runs import RunService
from stepwell.tools.binding import plain
from stepwell.tools.spec import CLIENT_TOOL
from stepwell_functions.api.auth import parse_json
from stepwell_functions.api.protocols.a2a.errors import Code, RpcError
from stepwell_functions.api.protocols.a2a.messages import data_of, data_part, text_of, validated

_VERDICTS = {"yes": True, "approve": True, "no": False, "deny": False}
_NOTED = "SELECT id, status FROM decisions WHERE run = %s AND %s = ANY (replies)"
_NOTE = """
    UPDATE decisions SET replies = array_append(array_remove(replies, %(reply)s), %(reply)s)
    WHERE run = %(run)s AND id = %(id)s AND status = 'pending'
"""


class _Decisions(BaseModel):
    decisions: list[Decision] = Field(min_length=1, max_length=100)


def asking(pending: list[DecisionView]) -> list[a2a.Part]:
    """Return a text part that asks about the first decision, and a data part that lists all."""
    listed = [decision.model_dump(mode="json") for decision in pending]
    return [a2a.Part(text=_question(pending[0])), data_part({"decisions": listed})]


async def settle(service: RunService, message: a2a.Message) -> None:
    """Settle the decisions that a message names or, if it names none, the first pending one."""
    service.caller.require("member")
    run, scope = await service.get(message.task_id), await service.scope_of(message.task_id)
    if message.context_id and message.context_id != run.session:
        raise RequestError("message.contextId: is not that of the task.")
    noted = await scope.rows(_NOTED, run.id, message.message_id)
    done = {row["id"] for row in noted if row["status"] != "pending"}
    named = _named(message)
    if done and not named:
        return
    if not done and not run.pending:
        problem = f"The task is {run.status}, and asks nothing. Send a message without a taskId."
        raise RpcError(Code.UNSUPPORTED_OPERATION, problem)
    for decision in named or [_implied(message, run)]:
        if decision.id not in done:
            await scope.rows(_NOTE, reply=message.message_id, run=run.id, id=decision.id)
            await _decide(service, run.id, decision)


async def _decide(service: RunService, run_id: str, decision: Decision) -> None:
    try:
        await service.decide(run_id, decision)
    except Conflict as settled:
        raise RpcError(Code.UNSUPPORTED_OPERATION, settled.message) from None


def _question(pending: DecisionView) -> str:
    details = pending.details
    call = f"{pending.tool} with {plain(pending.arguments)}"
    if pending.kind == CLIENT_TOOL:
        return f"What is the result of {call}?"
    lines = [details.get("message") or f"May I call {call}?", details.get("url")]
    if "schema" not in details:
        lines.append("Reply yes or no.")
    elif options := details["schema"].get("enum"):
        lines.append(f"Reply with one of: {', '.join(map(plain, options))}.")
    return "\n".join(filter(None, lines))


def _named(message: a2a.Message) -> list[Decision]:
    if any(part.WhichOneof("content") in ("raw", "url") for part in message.parts):
        raise RpcError(Code.CONTENT_TYPE_NOT_SUPPORTED, "A reply takes text or data, but no file.")
    match _data(message):
        case [{"decisions": _} as data]:
            return validated(_Decisions, data).decisions
    return []


def _implied(message: a2a.Message, run: RunView) -> Decision:
    pending, text = run.pending[0], text_of(message).strip()
    if "schema" in pending.details or pending.kind == CLIENT_TOOL:
        return Decision(id=pending.id, approve=True, answer=_answer(message, pending))
    if (approve := _VERDICTS.get(text.lower().rstrip(".!"))) is None or _data(message):
        raise RequestError(f"Reply with just yes or no: {pending.tool} waits for approval.")
    return Decision(id=pending.id, approve=approve)


def _answer(message: a2a.Message, pending: DecisionView) -> Any:
    """Return a message's answer. Text is parsed as JSON only if the schema rejects it as text."""
    text, data = text_of(message).strip(), _data(message)
    if len(data) + bool(text) > 1:
        raise RequestError("message.parts: an answer is either text or one data part.")
    if data:
        return data[0]
    if schema_problems(pending.details.get("schema", {}), text):
        with suppress(RequestError):
            return parse_json(text.encode())
    return text


def _data(message: a2a.Message) -> list[Any]:
    return [data_of(part) for part in message.parts if part.HasField("data")]
