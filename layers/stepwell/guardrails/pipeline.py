"""Passes a value through guardrails in order, and records it when one stops a run.

A guardrail that fails or times out stops the run too, so that no value goes on unchecked.
"""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from stepwell.access import contexts
from stepwell.errors import LimitExceeded, ProjectError, StepwellError
from stepwell.guardrails import bedrock
from stepwell.guardrails.checks import Block, Check, Stopped, map_texts
from stepwell.host import Host, ToolboxLost, ToolRunner
from stepwell.interceptor import Interception, Interceptor
from stepwell.limits.reservations import WaitForQuota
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


class Services(Protocol):
    """The parts of `Platform` that guardrails need."""

    host: Host
    interceptor: Interceptor


def in_force(
    config: ProjectConfig, agents: Iterable[Agent], stage: str | None = None
) -> list[GuardrailChoice]:
    """Return the project's guardrails and then these agents', without repeats."""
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
    services: Services, choices: Iterable[GuardrailChoice], check: Check, emit: Emit
) -> Any:
    """Return the value with each guardrail's rewrite applied, or raise `Stopped`."""
    for choice in choices:
        if (value := await _verdict(services, choice, check)) != check.value:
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
    """Raise ProjectError unless each custom guardrail exists and takes its parameters."""
    if own := [[it.name, it.parameters] for it in choices if it.name not in READY]:
        await _in_toolbox(host, {"action": "find_guardrails", "wanted": own}, _LOAD_SECONDS)


async def _verdict(services: Services, choice: GuardrailChoice, check: Check) -> Any:
    who, what = f"The guardrail {choice.name}", _WHAT[check.stage]
    try:
        context = await contexts.unseal(services.host, check.tenant, dict(check.context))
        return clean_json(await _run(services, choice, replace(check, context=context)))
    except Block as block:
        message = f"{who} blocked {what}" + (f": {block}" if str(block) else ".")
        raise Stopped(message, "guardrail_blocked", choice.name, check) from None
    except (LimitExceeded, WaitForQuota):
        raise  # The check was not made, since the run could not pay for it.
    except Exception as error:
        log.warning("%s failed in run %s\n%s", who, check.run, trace_without_messages(error))
        why = error if isinstance(error, StepwellError | ToolboxLost) else type(error).__name__
        message = f"{who} could not check {what}: {why}"
        raise Stopped(message, "guardrail_failed", choice.name, check) from None


async def _run(services: Services, choice: GuardrailChoice, check: Check) -> Any:
    if choice.name in READY and choice.name != "bedrock":
        return await asyncio.to_thread(_by_patterns, choice, check.value)
    asked = repr([choice, check.stage, check.agent, check.tool, check.value])
    interception = Interception("guardrail", hashlib.sha256(asked.encode()).hexdigest()[:16])
    reply = await services.interceptor.intercept(
        interception, partial(_ask, services.host, choice, check)
    )
    if "block" in reply:
        raise Block(reply["block"])
    return _in_place_of(check.value, reply["value"])


async def _ask(host: Host, choice: GuardrailChoice, check: Check) -> Json:
    """Call Bedrock or a custom guardrail. The reply has a `value`, or a reason as `block`."""
    if choice.name == "bedrock":
        return await bedrock.apply(
            host, Bedrock(**choice.parameters), check, seconds=choice.timeout
        )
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
    """Return the value to go on with. A returned False is an error, since it means to block."""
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
