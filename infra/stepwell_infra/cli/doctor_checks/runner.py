"""Runs the checks in order. A check is skipped if one that it depends on has failed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

import httpx

from stepwell.errors import StepwellError
from stepwell_infra.cli.doctor_checks import basics, models, queue, streaming, tool
from stepwell_infra.cli.doctor_checks.context import CheckContext, Skipped


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[CheckContext], Awaitable[str]]
    needs: str | None
    if_slow: str


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Literal["ok", "skip", "warn", "FAIL"]
    text: str


CHECKS = (
    Check("health", basics.health, None, "Read the api function's log."),
    Check("key", basics.key, "health", "A paused database may be waking. Try again."),
    Check("model", basics.model, "key", "Read the step function's log, or raise --timeout."),
    Check("streaming", streaming.streaming, "model", streaming.FIX),
    Check("tool", tool.tool, "model", "Read the tool and toolbox functions' logs."),
    Check("queue", queue.queue, "model", queue.FIX),
)


async def run_checks(context: CheckContext, seconds: int) -> AsyncIterator[Finding]:
    causes: dict[str | None, str] = {}
    async with context.client, context.http:
        for check in CHECKS:
            if cause := causes.get(check.needs):
                causes[check.name] = cause
                yield Finding(check.name, "skip", f"The {cause} check must pass first.")
                continue
            finding = await _run_check(check, context, seconds)
            if finding.outcome == "FAIL":
                causes[check.name] = check.name
            yield finding
    for warning in models.warnings(context):
        yield Finding("models", "warn", warning)


async def _run_check(check: Check, context: CheckContext, seconds: int) -> Finding:
    try:
        async with asyncio.timeout(seconds):
            return Finding(check.name, "ok", await check.run(context))
    except Skipped as reason:
        return Finding(check.name, "skip", str(reason))
    except TimeoutError:
        problem = f"There was no answer in {seconds} s. {check.if_slow}"
    except httpx.RequestError as error:
        cause = str(error).rstrip(".") or type(error).__name__
        problem = f"{error.request.url.host} can't be reached: {cause}. Check the URL."
    except StepwellError as error:
        problem = error.message
    finally:
        await context.cancel_runs()
    return Finding(check.name, "FAIL", problem)
