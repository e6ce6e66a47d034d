"""The adapter for a project's REST APIs.

The operator chose their addresses, so no guard applies.
"""

from stepwell.errors import StepwellError, ToolError, Unavailable
from stepwell.project.config import Api
from stepwell.project.sections.attachments import MAX_BYTES
from stepwell.project.variables import after_host, expand, secrets_in
from stepwell.tools.auth import authorization
from stepwell.tools.http.exchange import connector, exchange
from stepwell.tools.invocation import Invocation
from stepwell.tools.rest.operation import Operation
from stepwell.tools.rest.request import build_request
from stepwell.tools.rest.results import result_of
from stepwell.tools.rest.uploads import with_files
from stepwell.tools.spec import ToolResult
from stepwell.tools.workspace import Workspace


async def invoke(call: Invocation) -> ToolResult:
    source = call.spec.name.partition("/")[0]
    try:
        return await _call(call, source, call.revision.config.apis[source])
    except (ToolError, Unavailable):
        raise
    except StepwellError as error:
        raise ToolError(f"API {source!r}: {error.message}") from error


async def _call(call: Invocation, source: str, api: Api) -> ToolResult:
    operation, secret = Operation.model_validate(call.spec.settings), call.host.secret
    url = (await expand(api.base_url or operation.server or "", secret)).strip()
    headers = {name: await expand(value, secret) for name, value in api.headers.items()}
    body = call.arguments.get("body")
    if operation.body and call.spec.reads_files:
        body = await with_files(operation.body, body, Workspace.of(call.scope, call))
    request = build_request(operation, url, headers, call.arguments, body, call)
    auth = await authorization(
        api.auth, source, url, call.host, call.scope, call.user, run=call.run
    )
    # Read the secrets before sending. A failure afterwards would wrongly say that nothing was sent.
    sent = (await secrets_in([after_host(api.base_url), *api.headers.values()], secret)).values()
    reply = await exchange(
        request, connector(), call.spec.timeout, auth=auth, most_binary=MAX_BYTES
    )
    return result_of(reply, [*sent, *(auth.credentials_in(reply.head.request) if auth else ())])
