"""The adapter for registered tools, which calls an HTTP endpoint or a Lambda function.

A run calls the version of the tool that it started with, but permissions come from the latest
definitions, so revoking one takes effect at once.
"""

from collections.abc import Collection

from stepwell.errors import ProjectError, ToolError
from stepwell.project.config import ProjectConfig
from stepwell.project.sections.attachments import MAX_BYTES
from stepwell.project.variables import expand
from stepwell.text import Json, clean
from stepwell.tools.binding import bound_arguments, plain
from stepwell.tools.http.exchange import exchange, guarded
from stepwell.tools.invocation import Invocation
from stepwell.tools.registered.encryption import open_manifest
from stepwell.tools.registered.grants import check_grants, secrets_of
from stepwell.tools.registered.manifest import Http, Manifest, Permissions
from stepwell.tools.registered.registry import PREFIX
from stepwell.tools.rest.request import build_request
from stepwell.tools.rest.results import result_of
from stepwell.tools.spec import ToolResult

_LATEST = """
    SELECT DISTINCT ON (name) name, body FROM definitions
    WHERE kind = %s AND name = ANY(%s) ORDER BY name, revision DESC
"""


async def invoke(call: Invocation) -> ToolResult:
    manifest = await open_manifest(call.host, call.tenant, call.spec.settings)
    if not manifest:
        raise ToolError(f"{call.spec.name} was stored under another token key. Register it again.")
    config = ProjectConfig.model_validate((await _latest(call, "project", ["project"]))["project"])
    await _check_permitted(call, config)
    check_grants(manifest, config, call.tenant)
    if manifest.http:
        return await _request(call, manifest, manifest.http, config)
    return await _invoke_function(call, manifest)


async def _check_permitted(call: Invocation, config: ProjectConfig) -> None:
    """Raise unless the tool and all its transitive dependencies exist and permit this caller."""
    seen: set[str] = set()
    wanted = {call.spec.name}
    while wanted:
        bodies = await _latest(call, "tool", wanted)
        seen |= wanted
        needs = {it for name in sorted(wanted) for it in _needs(call, config, name, bodies[name])}
        wanted = needs - seen


def _needs(call: Invocation, config: ProjectConfig, name: str, body: Json | None) -> list[str]:
    """Check that one tool exists and permits the caller, and return its dependencies."""
    own = call.spec.name
    subject = own if name == own else f"{own} depends on {name}, which"
    source, slash, _ = name.partition("/")
    if not body and not (slash and source in config.mcp):
        raise ToolError(f"{subject} has been removed.")
    if not body or not name.startswith(PREFIX):
        return []
    permissions = Permissions.model_validate(body["settings"].get("permissions", {}))
    if permissions.agents is not None and call.agent.name not in permissions.agents:
        raise ToolError(f"{subject} is not permitted for the agent {call.agent.name!r}.")
    if permissions.users is not None and call.user not in permissions.users:
        raise ToolError(f"{subject} is not permitted for this user.")
    return list(body["settings"].get("dependencies", []))


async def _latest(call: Invocation, kind: str, names: Collection[str]) -> dict[str, Json | None]:
    rows = await call.scope.rows(_LATEST, kind, list(names))
    return dict.fromkeys(names) | {row["name"]: row["body"] for row in rows}


async def _request(
    call: Invocation, manifest: Manifest, http: Http, config: ProjectConfig
) -> ToolResult:
    try:
        headers = {name: await expand(it, call.host.secret) for name, it in http.headers.items()}
    except ProjectError as error:
        raise ToolError(f"{call.spec.name}: {error.message}") from None
    operation = manifest.operation(http)
    placed = {parameter.name for parameter in operation.parameters}
    body = {name: value for name, value in call.arguments.items() if name not in placed}
    request = build_request(operation, http.origin, headers, call.arguments, body, call)
    sent = [await call.host.secret(name) for name in secrets_of(http)]
    transport = guarded(config.network.allow)
    reply = await exchange(request, transport, manifest.timeout, most_binary=MAX_BYTES)
    return result_of(reply, sent)


async def _invoke_function(call: Invocation, manifest: Manifest) -> ToolResult:
    assert manifest.function
    arguments = call.arguments | bound_arguments(manifest.bind, call)
    event = {"tool": call.spec.name, "arguments": arguments, "caller": call.payload()}
    answer = await call.host.invoke_function(manifest.function, event, manifest.timeout)
    return ToolResult(clean(plain(answer)))
