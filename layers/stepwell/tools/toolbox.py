"""The adapter for a project's Python tools, which run in the separate `toolbox` function.

The toolbox also hosts MCP servers that are started by a command, so `mcp/servers.py` sends its
requests through `ask_toolbox` too.
"""

from stepwell.errors import ProjectError, StepwellError, Unavailable
from stepwell.host import Report, ToolboxLost, ToolboxRunner
from stepwell.text import Json, clean
from stepwell.tools.context import ToolContext
from stepwell.tools.invocation import Deployment, Invocation
from stepwell.tools.spec import ToolResult, ToolSpec, WaitFor
from stepwell.tools.transfers import ToolboxWithFiles

LOAD_SECONDS = 60
_PREDICATE_SECONDS = 10


async def tools(deployment: Deployment) -> list[ToolSpec]:
    imported = map(ToolSpec.from_json, deployment.project.imported_tools.values())
    return [*await python_tools(deployment.host), *imported]


async def invoke(call: Invocation) -> ToolResult | WaitFor:
    toolbox = ToolboxWithFiles(call.host, call.scope, call, call.spec)
    return await call_tool(toolbox, call.spec, call.arguments, call, call.report_progress)


async def python_tools(host: ToolboxRunner) -> list[ToolSpec]:
    """Have the toolbox import the project's `tools/` folder, and list what it finds."""
    try:
        reply = await ask_toolbox(host, {"action": "list"}, LOAD_SECONDS)
    except ToolboxLost as lost:
        raise ProjectError(f"tools/ could not be loaded: {lost}") from None
    return [ToolSpec(**spec) for spec in reply["tools"]]


async def call_tool(
    host: ToolboxRunner,
    spec: ToolSpec,
    arguments: Json,
    caller: ToolContext,
    report: Report | None = None,
) -> ToolResult | WaitFor:
    request = _request("call", spec, arguments, caller)
    try:
        reply = await ask_toolbox(host, request, spec.timeout, report)
    except Unavailable:
        raise
    except StepwellError as error:
        return ToolResult(clean(error.message), is_error=True)
    if "wait_for" in reply:
        return WaitFor(**reply["wait_for"])
    return ToolResult.from_json(reply["result"])


async def needs_approval(
    host: ToolboxRunner, spec: ToolSpec, arguments: Json, caller: ToolContext
) -> bool:
    """Return whether a call needs approval, without running the tool.

    If the tool's `approve` function gives no clear answer, it does.
    """
    if spec.approval != "depends":
        return spec.approval == "always"
    try:
        reply = await host.toolbox(
            _request("approval", spec, arguments, caller), _PREDICATE_SECONDS
        )
    except ToolboxLost:
        return True
    return reply.get("approval") is not False


async def ask_toolbox(
    host: ToolboxRunner, request: Json, timeout: float, report: Report | None = None
) -> Json:
    """Send the toolbox a request and return its reply. A reported failure is raised."""
    match await host.toolbox(request, timeout, report):
        case {"lost": reason}:
            raise ToolboxLost(reason)
        case {"error": {"code": code, "message": message}}:
            raise (ProjectError if code == ProjectError.code else StepwellError)(message, code=code)
        case reply:
            return reply


def _request(action: str, spec: ToolSpec, arguments: Json, caller: ToolContext) -> Json:
    request = {"action": action, "tool": spec.name, "arguments": arguments}
    if "code" in spec.settings:
        request["tool_code"] = spec.settings["code"]
    return request | {"caller": caller.payload()}
