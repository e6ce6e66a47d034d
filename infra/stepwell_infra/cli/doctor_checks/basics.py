"""Checks that the API answers, that it accepts the key, and that an agent's model replies."""

import asyncio
from contextlib import suppress

from stepwell.client import FINAL
from stepwell.errors import RequestError, StepwellError, Unauthorized, nearest
from stepwell_infra.cli.doctor_checks.context import CheckContext

POLL_SECONDS = 0.25


async def health(context: CheckContext) -> str:
    response = await context.http.get("healthz")
    with suppress(ValueError):
        if response.is_success and isinstance(body := response.json(), dict) and "status" in body:
            return "The API answers."
    fix = "Give the stack's Url output, with its whole path."
    raise StepwellError(
        f"/healthz answered {response.status_code}, and not as Stepwell does. "
        + ("Read the api function's log." if response.is_server_error else fix)
    )


async def key(context: CheckContext) -> str:
    try:
        agents = await context.client.agents.list()
    except Unauthorized:
        raise StepwellError(
            "STEPWELL_API_KEY is not a key of this deployment. The stack's ReadOwnerKey output "
            "is a command that prints the owner's."
        ) from None
    context.models = {agent.model for agent in agents if agent.model}
    return f"It is accepted. Agents: {', '.join(agent.name for agent in agents)}."


async def model(context: CheckContext) -> str:
    """Check that a run succeeds. The check polls, so broken streaming cannot affect it."""
    models = {agent.name: agent.model for agent in await context.client.agents.list()}
    if context.agent and context.agent not in models:
        raise RequestError(
            f"--agent: there is no {context.agent!r}. {nearest(context.agent, models)}"
        )
    run = await context.start(context.request())
    while run.status not in (*FINAL, "waiting"):
        await asyncio.sleep(POLL_SECONDS)
        run = await context.client.runs.get(run.id)
    if run.status in ("failed", "cancelled"):
        why = run.error.message if run.error else "Somebody stopped it."
        is_key = "secret" in why or "key" in why.lower()
        fix = " On AWS, a key is set with `stepwell secrets set NAME`." if is_key else ""
        raise StepwellError(f"{run.id} ended {run.status}: {why}{fix}")
    context.agent = run.agent
    return f"{models.get(run.agent or '', 'The model')} answered as {run.agent}."
