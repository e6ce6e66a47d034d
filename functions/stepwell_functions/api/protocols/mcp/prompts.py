"""Offers the project's and the tenant's prompts over MCP, to admins only."""

import asyncio

import mcp_types
from mcp_types import (
    GetPromptRequestParams,
    GetPromptResult,
    ListPromptsResult,
    PaginatedRequestParams,
    PromptArgument,
    PromptMessage,
    TextContent,
)

from stepwell.errors import NotFound, RequestError, nearest
from stepwell.project.prompts.prompt import Prompt
from stepwell.project.validation_errors import TemplateProblem
from stepwell_functions.api.protocols.mcp.caller import Context, McpCaller, mcp_caller


async def list_prompts(ctx: Context, params: PaginatedRequestParams | None) -> ListPromptsResult:
    """List the prompts.

    Other callers get an empty list instead of an error, because clients list prompts as they
    connect, and may treat an error as a failed connection.
    """
    live = await _live(client) if (client := mcp_caller(ctx)).may_read_prompts else {}
    return ListPromptsResult(prompts=await asyncio.to_thread(list, map(_listed, live.values())))


async def get_prompt(ctx: Context, params: GetPromptRequestParams) -> GetPromptResult:
    (client := mcp_caller(ctx)).caller.require("admin")
    if not (prompt := (live := await _live(client)).get(name := params.name[:200])):
        problem = f"There is no prompt {name!r}. {nearest(name, live)}"
        raise NotFound(problem, code="prompt_not_found")
    try:
        text = await asyncio.to_thread(prompt.render, params.arguments or {})
    except TemplateProblem as template_error:
        raise RequestError(template_error.within(prompt.id), code="invalid_prompt") from None
    message = PromptMessage(role="user", content=TextContent(text=text))
    return GetPromptResult(description=_about(prompt), messages=[message])


async def _live(client: McpCaller) -> dict[str, Prompt]:
    by_id = (await client.revision()).prompts.by_id
    return {id: by_id[id] for id in sorted(by_id) if by_id[id].origin != "builtin"}


def _listed(prompt: Prompt) -> mcp_types.Prompt:
    arguments = [PromptArgument(name=name, required=True) for name in sorted(prompt.variables())]
    return mcp_types.Prompt(name=prompt.id, description=_about(prompt), arguments=arguments)


def _about(prompt: Prompt) -> str:
    return f"The {prompt.origin}'s prompt {prompt.id}, version {prompt.version}."
