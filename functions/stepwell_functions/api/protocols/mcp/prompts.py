"""The live prompts that are not built in. They hold instructions, so they are for admins."""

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
    """Empty for others, since clients ask as they connect and may take an error for a failure."""
    live = await _live(guest) if (guest := mcp_caller(ctx)).may_read_prompts else {}
    return ListPromptsResult(prompts=await asyncio.to_thread(list, map(_listed, live.values())))


async def get_prompt(ctx: Context, params: GetPromptRequestParams) -> GetPromptResult:
    (guest := mcp_caller(ctx)).caller.require("admin")
    if not (prompt := (live := await _live(guest)).get(name := params.name[:200])):
        problem = f"There is no prompt {name!r}. {nearest(name, live)}"
        raise NotFound(problem, code="prompt_not_found")
    try:
        text = await asyncio.to_thread(prompt.render, params.arguments or {})
    except TemplateProblem as flaw:
        raise RequestError(flaw.within(prompt.id), code="invalid_prompt") from None
    message = PromptMessage(role="user", content=TextContent(text=text))
    return GetPromptResult(description=_about(prompt), messages=[message])


async def _live(guest: McpCaller) -> dict[str, Prompt]:
    by_id = (await guest.revision()).prompts.by_id
    return {id: by_id[id] for id in sorted(by_id) if by_id[id].origin != "builtin"}


def _listed(prompt: Prompt) -> mcp_types.Prompt:
    arguments = [PromptArgument(name=name, required=True) for name in sorted(prompt.variables())]
    return mcp_types.Prompt(name=prompt.id, description=_about(prompt), arguments=arguments)


def _about(prompt: Prompt) -> str:
    return f"The {prompt.origin}'s prompt {prompt.id}, version {prompt.version}."
