"""MCP resources, which are knowledge documents and runs' files, and the knowledge search tool."""

import base64
from contextlib import suppress
from urllib.parse import quote, unquote

from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    BlobResourceContents,
    CallToolResult,
    CompleteRequestParams,
    CompleteResult,
    Completion,
    ListResourcesResult,
    ListResourceTemplatesResult,
    PaginatedRequestParams,
    ReadResourceRequestParams,
    ReadResourceResult,
    Resource,
    ResourceTemplate,
    TextContent,
    TextResourceContents,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from stepwell.errors import NotFound, RequestError
from stepwell.limits.tenant_payer import TenantPayer
from stepwell.memory.attachments import store
from stepwell.memory.knowledge import documents, retrieval, texts
from stepwell.runs.views import MadeFileView
from stepwell.text import Json, clean
from stepwell_functions.api.protocols.files import file_url
from stepwell_functions.api.protocols.mcp.caller import Context, McpCaller, mcp_caller

PAGE = 200
MAX_READ_BYTES = 4_000_000  # In base64, this stays under the 6 MB of a Lambda function's reply.
_TEXT = "text/plain"
_NOT_FOUND_BEFORE_2026 = -32002
_DOCUMENT = ResourceTemplate(
    name="document",
    uri_template="stepwell://knowledge/{base}/{+name}",
    description="The text of a document in a knowledge base.",
    mime_type=_TEXT,
)


def document_uri(base: str, name: str) -> str:
    return f"stepwell://knowledge/{quote(base)}/{quote(name)}"


def file_uri(client: McpCaller, run: str, file: MadeFileView) -> str:
    """Return a file's URI as a resource, or its web address if it is too large to be read here."""
    if file.size > MAX_READ_BYTES:
        return file_url(client.base_url, run=run, file=file.id)
    return f"stepwell://runs/{run}/attachments/{file.id}"


async def list_resources(
    ctx: Context, params: PaginatedRequestParams | None
) -> ListResourcesResult:
    if not (client := mcp_caller(ctx)).may_read_knowledge:
        return ListResourcesResult(resources=[])
    base, slash, name = ((params and params.cursor) or "/").partition("/")
    if not slash:
        raise RequestError("cursor: is not one that this server gave.")
    found = await texts.readable(client.scope(), (base, name), PAGE + 1)
    return ListResourcesResult(
        resources=[_resource(base, name) for base, name in found[:PAGE]],
        next_cursor="/".join(found[PAGE - 1]) if len(found) > PAGE else None,
    )


def _resource(base: str, name: str) -> Resource:
    about = f"In the knowledge base {base}."
    return Resource(uri=document_uri(base, name), name=name, description=about, mime_type=_TEXT)


async def list_templates(
    ctx: Context, params: PaginatedRequestParams | None
) -> ListResourceTemplatesResult:
    templates = [_DOCUMENT] if mcp_caller(ctx).may_read_knowledge else []
    return ListResourceTemplatesResult(resource_templates=templates)


async def complete(ctx: Context, params: CompleteRequestParams) -> CompleteResult:
    """Complete the name of a knowledge base. No other argument has completions."""
    client, typed = mcp_caller(ctx), params.argument
    wanted = params.ref.type == "ref/resource" and typed.name == "base"
    bases = await documents.bases(client.scope()) if wanted and client.may_read_knowledge else []
    names = [base.name for base in bases if base.name.startswith(typed.value)]
    return CompleteResult(completion=Completion(values=names[:100], total=len(names)))


async def read_resource(ctx: Context, params: ReadResourceRequestParams) -> ReadResourceResult:
    try:
        return ReadResourceResult(contents=[await _read(mcp_caller(ctx), params.uri)])
    except NotFound as error:
        is_modern = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        code = INVALID_PARAMS if is_modern else _NOT_FOUND_BEFORE_2026
        raise MCPError(code, error.message, {"uri": params.uri, "code": error.code}) from None


async def _read(client: McpCaller, uri: str) -> TextResourceContents | BlobResourceContents:
    address = unquote(uri)
    if clean(address) != address:
        raise NotFound("No resource has a NUL in its URI.")
    match address.split("/"):
        case ["stepwell:", "", "knowledge", base, *path]:
            client.caller.require_unconfined()
            text = await texts.text_of(client.scope(), base, documents.check_name("/".join(path)))
            return TextResourceContents(uri=uri, text=text, mime_type=_TEXT)
        case ["stepwell:", "", "runs", run_id, "attachments", id]:
            return await _read_file(client, uri, run_id=run_id, id=id)
    raise NotFound(f"There is no such resource. A document is {_DOCUMENT.uri_template}.")


async def _read_file(
    client: McpCaller, uri: str, *, run_id: str, id: str
) -> TextResourceContents | BlobResourceContents:
    run = await client.service.get(run_id)
    sizes = {it.id: it.size for it in run.attachments}
    if (sizes.get(id) or 0) > MAX_READ_BYTES:
        url = file_url(client.base_url, run=run.id, file=id)
        problem = f"The file is over {MAX_READ_BYTES:,} bytes. Download it with your key: {url}"
        raise MCPError(INVALID_PARAMS, problem, {"uri": uri, "code": "too_large", "url": url})
    file = await store.fetch(client.scope(run.tenant), run.id, id)
    data, media_type = file.data or b"", file.media_type or ""
    is_text = media_type.startswith("text/") or media_type == "application/json"
    # Escaping can make text six times as long in JSON, so long text is sent in base64 too.
    if is_text and len(data) * 6 <= MAX_READ_BYTES:
        with suppress(UnicodeDecodeError):
            return TextResourceContents(uri=uri, text=data.decode(), mime_type=media_type)
    blob = base64.b64encode(data).decode()
    return BlobResourceContents(uri=uri, blob=blob, mime_type=file.media_type)


async def search(ctx: Context, arguments: Json) -> CallToolResult:
    (client := mcp_caller(ctx)).caller.require_unconfined()
    host, scope = client.services.platform.host, client.scope()
    if base := arguments.get("base"):
        await documents.check_known(scope, base)
    bases = [base] if base else [it.name for it in await documents.bases(scope)]
    searcher = retrieval.Searcher(host, scope, await client.revision(), TenantPayer(scope).embed)
    found = await searcher.search(bases, arguments["query"], int(arguments.get("limit", 10)))
    passages = [it.model_dump() | {"uri": document_uri(it.base, it.document)} for it in found]
    text = "\n\n".join(f"[{it['citation']}] {it['uri']}\n{it['text']}" for it in passages)
    return CallToolResult(
        content=[TextContent(text=text or "Nothing was found.")],
        structured_content={"passages": passages},
    )
