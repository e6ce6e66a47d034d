"""Converts AG-UI input into run requests and decisions.

The input comes from a browser, so none of it goes into the trusted context that tools receive.
"""

import json
import re
from typing import Any

from ag_ui.core import Interrupt, ResumeEntry, RunAgentInput

from stepwell.errors import RequestError
from stepwell.runs.decisions import Decision
from stepwell.runs.start import RunRequest
from stepwell.runs.views import DecisionView
from stepwell_functions.api.protocols.chat.conversation import Conversation, parsed

_RUN_FILE = re.compile(r"https?://.*/v1/runs/run_\w+/attachments/\w+")
_APPROVAL = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "reason": {"type": "string"},
    },
    "required": ["approved"],
}


def conversation_of(given: RunAgentInput) -> Conversation:
    conversation = Conversation()
    for message in given.messages:
        if message.role not in ("activity", "reasoning"):
            text = _text(message.content or "", conversation, is_result=message.role == "tool")
            conversation.add(message.role, **{"content": text} | _about_calls(message))
    return conversation


def run_request(given: RunAgentInput, conversation: Conversation, **fields: Any) -> RunRequest:
    tools = [
        {"name": it.name, "description": it.description, "parameters": it.parameters or {}}
        for it in given.tools or ()
    ]
    shown = [f"{it.description}:\n{it.value}" for it in given.context or ()]
    if given.state:
        shown.append(f"The application's state:\n{json.dumps(given.state, ensure_ascii=False)}")
    instructions = "\n\n".join([*conversation.instructions, *shown])
    return conversation.request(
        session=given.thread_id, client_tools=tools, instructions=instructions, **fields
    )


def interrupt_of(pending: DecisionView) -> Interrupt:
    is_question = _is_question(pending)
    return Interrupt(
        id=pending.id,
        reason="input_required" if is_question else "tool_call",
        message=pending.details.get("message") or f"Allow {pending.tool}?",
        tool_call_id=pending.call,
        response_schema=pending.details.get("schema") if is_question else _APPROVAL,
        expires_at=pending.expires_at.isoformat(),
        metadata=pending.model_dump(include={"run", "kind", "tool", "arguments", "details"}),
    )


def decision_of(entry: ResumeEntry, pending: DecisionView) -> Decision:
    if entry.status == "cancelled":
        return Decision(id=pending.id, approve=False)
    if _is_question(pending):
        return Decision(id=pending.id, approve=True, answer=entry.payload)
    if not isinstance(given := entry.payload, dict) or not isinstance(given.get("approved"), bool):
        raise RequestError('resume: the payload must have "approved", as true or false.')
    said = {"arguments": given.get("editedArgs"), "reason": given.get("reason")}
    return parsed(Decision, {"id": pending.id, "approve": given["approved"], **said}, "resume")


def _is_question(pending: DecisionView) -> bool:
    return pending.kind in ("question", "authorization") or "schema" in pending.details


def _about_calls(message: Any) -> dict[str, Any]:
    if message.role == "tool":
        failure = {"is_error": True, "content": message.error} if message.error else {}
        return {"tool_call_id": message.tool_call_id, **failure}
    calls = (message.role == "assistant" and message.tool_calls) or ()
    made = [
        {"id": it.id, "tool": it.function.name, "arguments": it.function.arguments} for it in calls
    ]
    return {"tool_calls": made}


def _text(content: Any, conversation: Conversation, *, is_result: bool) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(
        it.text if it.type == "text" else _file(it, conversation, is_result=is_result)
        for it in content
    )


def _file(part: Any, conversation: Conversation, *, is_result: bool) -> str:
    if part.source.type == "file":
        problem = "messages: a provider's file can't be reached from here. Send its data."
        raise RequestError(problem, code="attachment_refused")
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    # The front end sends back the links to a run's files that came with a tool's result.
    if part.source.type == "url" and is_result and _RUN_FILE.fullmatch(part.source.value):
        return f"[File: {name}]"
    return conversation.attach(part.source.value, name, part.source.mime_type)
