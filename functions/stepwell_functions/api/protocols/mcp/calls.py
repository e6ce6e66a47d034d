"""Handles MCP tool calls. Once a run exists, every reply names it, so it is not started twice."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    TextContent,
    Tool,
)
from pydantic import ValidationError

from stepwell.errors import Conflict, RequestError, nearest
from stepwell.project.schemas import schema_problems
from stepwell.runs.decisions import Decision
from stepwell.runs.start import RunRequest
from stepwell.text import Json, key_path
from stepwell_functions.api.problems import problem_of
from stepwell_functions.api.protocols.mcp import elicitation, resources, tools
from stepwell_functions.api.protocols.mcp.caller import Context, mcp_caller, request_of
from stepwell_functions.api.protocols.mcp.progress import follow
from stepwell_functions.api.protocols.mcp.results import result_of

Reply = CallToolResult | InputRequiredResult

_KEY_IN_META = "stepwell/idempotency-key"


async def call_tool(ctx: Context, params: CallToolRequestParams) -> Reply:
    """Handle `tools/call`. A failure becomes an error result, for the client's model to read."""
    try:
        if params.request_state is not None:
            return await _resume(ctx, elicitation.run_in(params.request_state), params)
        if tool := tools.OWN.get(params.name):
            return await _HANDLERS[tool.name](ctx, _arguments(tool, params))
        return await _start(ctx, params)
    except MCPError:
        raise
    except Exception as error:
        text = " ".join([problem_of(error).detail, *getattr(error, "__notes__", ())])
        return CallToolResult(content=[TextContent(text=text)], is_error=True)


async def _start(ctx: Context, params: CallToolRequestParams) -> Reply:
    agents = await tools.agents_for(client := mcp_caller(ctx))
    if not (agent := agents.get(name := params.name[:200])):
        hint = nearest(name, [*agents, *tools.OWN])
        raise MCPError(INVALID_PARAMS, f"There is no tool {name!r}. {hint}")
    arguments = _arguments(tools.tool_of(agent), params)
    try:
        request = RunRequest(**arguments, agent=agent.name, user=client.user)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        message = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise RequestError(f"{key_path(first['loc'])}: {message}.") from None
    accepted = await client.service.start(request, idempotency_key=_idempotency_key(ctx, request))
    reply = await _wait_and_reply(ctx, accepted.run_id, is_new=not accepted.joined)
    own_run = await client.service.forwarded_to(accepted)
    return await _wait_and_reply(ctx, own_run) if own_run else reply


def _arguments(tool: Tool, params: CallToolRequestParams) -> Json:
    """Validate the call's arguments. Nulls are dropped, since models send null to mean omitted."""
    given = {name: it for name, it in (params.arguments or {}).items() if it is not None}
    if problems := schema_problems(tool.input_schema, given):
        raise RequestError(f"The arguments are wrong: {'; '.join(problems)}"[:2000])
    return given


def _idempotency_key(ctx: Context, request: RunRequest) -> str | None:
    headers, meta = request_of(ctx).headers, (ctx.params or {}).get("_meta") or {}
    if key := meta.get(_KEY_IN_META) or headers.get("idempotency-key"):
        if not isinstance(key, str) or len(key) > 256:
            raise RequestError("An idempotency key is a string of up to 256 characters.")
        return key
    if session := headers.get("mcp-session-id"):
        call = json.dumps([session, ctx.request_id, request.digest()])
        return f"mcp:{sha256(call.encode()).hexdigest()}"
    return None


async def _resume(ctx: Context, run_id: str, params: CallToolRequestParams) -> Reply:
    """Apply the answers to an elicitation, and wait for the run again.

    An answer to a decision that is not pending is dropped, so repeating the request changes
    nothing.
    """
    run = await (service := mcp_caller(ctx).service).get(run_id)
    answers = elicitation.read_answers(run.pending, params.input_responses or {})
    with _naming_run(run_id):
        for decision in answers.decisions:
            with suppress(Conflict):
                await service.decide(run_id, decision)
    return await _wait_and_reply(
        ctx, run_id, logging_in=answers.logging_in, ask=not answers.dismissed
    )


async def _get_run(ctx: Context, arguments: Json) -> Reply:
    # Check that the run exists first, or the error for a missing run would advise calling get_run.
    await mcp_caller(ctx).service.get(arguments["run"])
    return await _wait_and_reply(ctx, arguments["run"])


async def _decide_run(ctx: Context, arguments: Json) -> Reply:
    """Settle a decision.

    If the client can ask the person directly, an approval is elicited from the person instead of
    being taken from the model.
    """
    run = await (service := mcp_caller(ctx).service).get(arguments.pop("run"))
    decision = Decision(**arguments)
    with _naming_run(run.id):
        if not (decision.approve and decision.id in await elicitation.requests_for(ctx, run)):
            await service.decide(run.id, decision)
        elif decision.arguments is not None:
            raise RequestError("arguments: to change them, deny the call and give the reason.")
    return await _wait_and_reply(ctx, run.id)


async def _cancel_run(ctx: Context, arguments: Json) -> Reply:
    run = await (client := mcp_caller(ctx)).service.cancel(arguments["run"])
    return (await result_of(client, run)).model_copy(update={"is_error": False})


async def _wait_and_reply(
    ctx: Context,
    run_id: str,
    *,
    is_new: bool = False,
    logging_in: Collection[str] = (),
    ask: bool = True,
) -> Reply:
    """Wait for the run, and return its result or an elicitation for its pending decisions."""
    with _naming_run(run_id):
        run = await follow(ctx, run_id, is_new=is_new, despite=logging_in)
        requests = await elicitation.requests_for(ctx, run) if ask else {}
        if requests := {id: it for id, it in requests.items() if id not in logging_in}:
            return InputRequiredResult(
                input_requests=requests, request_state=elicitation.state_of(run)
            )
        return await result_of(mcp_caller(ctx), run)


@contextmanager
def _naming_run(run_id: str) -> Iterator[None]:
    """Add the run's id to any error, so that the client follows the run and starts no other."""
    try:
        yield
    except Exception as error:
        error.add_note(f"Call get_run to see how {run_id} stands.")
        raise


_HANDLERS: dict[str, Callable[[Context, Json], Awaitable[Reply]]] = {
    tools.GET_RUN.name: _get_run,
    tools.DECIDE_RUN.name: _decide_run,
    tools.CANCEL_RUN.name: _cancel_run,
    tools.SEARCH_KNOWLEDGE.name: resources.search,
}
