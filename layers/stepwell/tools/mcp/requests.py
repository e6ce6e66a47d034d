"""Sends one request of a call on an open connection.

The reply is a result or a request for input.
"""

from typing import Any

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp_types import HEADER_MISMATCH, InputRequiredResult, InputResponses
from pydantic import TypeAdapter

from stepwell.text import Json, clean_json
from stepwell.tools.binding import plain
from stepwell.tools.mcp.callbacks import roots
from stepwell.tools.mcp.content import as_result
from stepwell.tools.mcp.exchange import Inputs, Peer, Round
from stepwell.tools.mcp.listing import every_page, list_resources
from stepwell.tools.mcp.progress import throttled
from stepwell.tools.spec import ToolResult, ToolSpec


async def send(
    client: Client, peer: Peer, spec: ToolSpec, arguments: Json, round: Round
) -> ToolResult | Inputs:
    options = _options(round.inputs)
    match spec.settings.get("method"):
        case "resources/list":
            return await list_resources(client)
        case "resources/read":
            answer: Any = await client.session.read_resource(arguments["uri"], **options)
        case "prompts/get":
            words = {name: plain(value) for name, value in arguments.items()}
            answer = await client.session.get_prompt(spec.settings["prompt"], words, **options)
        case _:
            async with throttled(round.report) as report:
                options["progress_callback"] = report
                answer = await _call(client, spec.name.partition("/")[2], arguments, options)
    return _needs(peer, answer) if isinstance(answer, InputRequiredResult) else as_result(answer)


async def _call(client: Client, name: str, arguments: Json, options: Json) -> Any:
    try:
        return await client.session.call_tool(name, arguments, **options)
    except MCPError as error:
        if error.code != HEADER_MISMATCH:
            raise
    # The SDK learns from the list which arguments must be repeated as headers.
    await every_page(client.list_tools, "tools")
    return await client.session.call_tool(name, arguments, **options)


def _options(inputs: Inputs) -> Json:
    answers = inputs.answers and TypeAdapter(InputResponses).validate_python(inputs.answers)
    return {
        "allow_input_required": True,
        "input_responses": answers or None,
        "request_state": inputs.state,
    }


def _needs(peer: Peer, answer: InputRequiredResult) -> Inputs:
    wire = answer.model_dump(mode="json", by_alias=True, exclude_none=True)
    inputs = Inputs(clean_json(wire.get("inputRequests", {})), state=answer.request_state)
    for key, request in inputs.requests.items():
        if request["method"] == "roots/list":
            inputs = inputs.answering(key, roots(peer))
    return inputs
