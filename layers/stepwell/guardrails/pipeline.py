"""Passes a value through guardrails, in order. What one could not check does not pass."""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from stepwell.access import contexts
from stepwell.errors import ProjectError, StepwellError
from stepwell.guardrails import bedrock
from stepwell.guardrails.checks import Block, Check, Stopped, map_texts
from stepwell.host import Host, ToolboxLost, ToolRunner
from stepwell.interceptor import Interception, Interceptor
from stepwell.project.config import Agent, ProjectConfig
from stepwell.project.sections.agent import READY, Bedrock, GuardrailChoice, PersonalData
from stepwell.redaction import trace_without_messages
from stepwell.store import audit
from stepwell.store.database import Scope, as_json
from stepwell.store.definitions import Revision
from stepwell.text import Json, clean_json

log = logging.getLogger(__name__)

WITHHELD = "[Withheld by a guardrail]"  # Stands for an input that has not passed.
Emit = Callable[..., None]  # Takes an event's type and fields.
_WHAT = {
    "input": "the input",
    "tool_call": "a tool call",
    "tool_result": "a tool's result",
    "output": "the output",
}
_LOAD_SECONDS = 60


class Outside(Protocol):
    host: Host
    interceptor: Interceptor


def in_force(
    config: ProjectConfig, agents: Iterable[Agent], stage: str | None = None
) -> list[GuardrailChoice]:
    """The project's, and then these agents'. Each comes once."""
    listed = [*config.guardrails, *(it for agent in agents for it in agent.guardrails)]
    listed = [it for it in listed if stage is None or stage in it.at]
    return [it for index, it in enumerate(listed) if it not in listed[:index]]


def check_for(revision: Revision, id: str, run: Mapping[str, Any], value: Any, stage: str) -> Check:
    """Return what a guardrail is given to check a value of the run with this id and row."""
    return Check(
        value=value,
        stage=stage,
        agent=run["agent"],
        tenant=revision.tenant,
        user=run["user_id"] or None,
        run=id,
        context=run["context"],
    )


async def apply(
    outside: Outside, choices: Iterable[GuardrailChoice], check: Check, emit: Emit
) -> Any:
    """Returns the value as it may go on, or raises `Stopped`."""
    for choice in choices:
        if (value := await _verdict(outside, choice, check)) != check.value:
            emit("guardrail.rewrote", guardrail=choice.name, stage=check.stage, tool=check.tool)
            check = replace(check, value=value)
    return check.value


async def record_stop(tx: Scope, run: str, stop: Stopped) -> None:
    """Write the event and the audit entry for a stop. The caller has locked the run to end it."""
    event = stop.code.replace("_", ".")
    await tx.rows("SELECT emit(%s, %s, %s)", run, event, as_json(stop.place))
    user = await tx.value("SELECT nullif(user_id, '') FROM runs WHERE id = %s", run)
    await audit.refuse(tx, None, "guardrail", run, user=user, outcome=stop.code, **stop.place)


async def check_declared(host: ToolRunner, choices: Iterable[GuardrailChoice]) -> None:
    """Raises ProjectError unless each of a project's own exists, and takes its parameters."""
    if own := [[it.name, it.parameters] for it in choices if it.name not in READY]:
        await _in_toolbox(host, {"action": "find_guardrails", "wanted": own}, _LOAD_SECONDS)


async def _verdict(outside: Outside, choice: GuardrailChoice, check: Check) -> Any:
    who, what = f"The guardrail {choice.name}", _WHAT[check.stage]
    try:
        context = await contexts.unseal(outside.host, check.tenant, dict(check.context))
        return clean_json(await _run(outside, choice, replace(check, context=context)))
    except Block as block:
        message = f"{who} blocked {what}" + (f": {block}" if str(block) else ".")
        raise Stopped(message, "guardrail_blocked", choice.name, check) from None
    except Exception as error:
        log.warning("%s failed in run %s\n%s", who, check.run, trace_without_messages(error))
        why = error if isinstance(error, StepwellError | ToolboxLost) else type(error).__name__
        message = f"{who} could not check {what}: {why}"
        raise Stopped(message, "guardrail_failed", choice.name, check) from None


async def _run(outside: Outside, choice: GuardrailChoice, check: Check) -> Any:
    if choice.name in READY and choice.name != "bedrock":
        return await asyncio.to_thread(_by_patterns, choice, check.value)
    asked = repr([choice, check.stage, check.agent, check.tool, check.value])
    interception = Interception("guardrail", hashlib.sha256(asked.encode()).hexdigest()[:16])
    reply = await outside.interceptor.intercept(
        interception, partial(_ask, outside.host, choice, check)
    )
    if "block" in reply:
        raise Block(reply["block"])
    return _in_place_of(check.value, reply["value"])


async def _ask(host: Host, choice: GuardrailChoice, check: Check) -> Json:
    """Returns a `value`, or the reason for a `block`."""
    if choice.name == "bedrock":
        async with asyncio.timeout(choice.timeout):
            return await bedrock.apply(host, Bedrock(**choice.parameters), check)
    request = {"action": "guard", "name": choice.name, "parameters": choice.parameters}
    return await _in_toolbox(host, request | {"check": vars(check)}, choice.timeout)


def _by_patterns(choice: GuardrailChoice, value: Any) -> Any:
    from stepwell.guardrails.patterns import without_personal_data, without_secrets

    settings, personal = PersonalData(**choice.parameters), choice.name == "personal_data"
    redact = partial(without_personal_data, kinds=settings.kinds) if personal else without_secrets
    redacted = map_texts(value, redact)
    if settings.action == "block" and redacted != value:
        raise Block(f"it holds {'personal data' if personal else 'a secret'}.")
    return redacted


def _in_place_of(value: Any, returned: Any) -> Any:
    """Someone who returns False means to block, so it must not count as a rewrite."""
    if returned is None:
        return value
    if type(returned) is not type(value):
        raise ProjectError(
            f"it returned a {type(returned).__name__}. Return None to allow, return a "
            f"{type(value).__name__} to rewrite, or raise Block."
        )
    return returned


async def _in_toolbox(host: ToolRunner, request: Json, seconds: float) -> Json:
    reply = await host.toolbox(request, seconds)
    if "error" in reply:
        raise ProjectError(reply["error"]["message"])
    return reply
