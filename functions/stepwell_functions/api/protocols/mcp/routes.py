"""The /mcp route, which checks a request before the SDK sees it. Refusals are JSON-RPC errors."""

import os
import re
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from stepwell.errors import Forbidden
from stepwell_functions.api.auth import ProtocolRoute, load_within_limits, read_body
from stepwell_functions.api.problems import Problem, problem_of
from stepwell_functions.api.protocols.files import public_url
from stepwell_functions.api.protocols.mcp.caller import WAIT_SECONDS, McpCaller

_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


class _Route(ProtocolRoute):
    def check(self, request: Request) -> None:
        _check_origin(request.headers.get("origin"))

    def failure(self, error: Exception, request: Request) -> Response:
        return _refusal(problem_of(error), request)


router = APIRouter(route_class=_Route, include_in_schema=False)


@router.api_route("/mcp", methods=["POST", "GET", "DELETE"])
async def serve_mcp(
    request: Request,
    tenant: str | None = None,
    user: Annotated[str | None, Query(min_length=1, max_length=256)] = None,
    wait: Annotated[float, Query(ge=0, le=800)] = WAIT_SECONDS,
) -> Response:
    from stepwell_functions.api.protocols.mcp.server import Exchange

    caller = request.state.caller
    caller.acting_in(tenant)  # Raises unless the caller may act in this tenant.
    services = request.app.state.services
    request.state.mcp_caller = McpCaller(
        services=services,
        caller=caller,
        named_tenant=tenant,
        user=caller.acting_for(user),
        wait_seconds=wait,
        base_url=public_url(request),
    )
    body = await read_body(request)
    with suppress(ValueError):  # The SDK sends the protocol's own error for invalid JSON.
        load_within_limits(body)
    return Exchange(body)


def _check_origin(origin: str | None) -> None:
    """Refuse a page whose origin is neither loopback nor allowed.

    Comparing Origin with Host would not be enough, because they match in a DNS rebinding attack.
    """
    allowed = os.environ.get("STEPWELL_CORS_ORIGINS", "").replace(",", " ").split()
    if origin and not _LOOPBACK.fullmatch(origin) and not {origin, "*"} & {*allowed}:
        raise Forbidden("Pages of this Origin may not call. Add it to STEPWELL_CORS_ORIGINS.")


def _refusal(problem: Problem, request: Request) -> Response:
    headers = {k: v for k, v in problem.response().headers.items() if not k.startswith("content-")}
    if problem.status == 401:
        reason = ', error="invalid_token"' if request.headers.get("authorization") else ""
        headers["www-authenticate"] = f'Bearer realm="stepwell"{reason}'
    code = _INVALID_REQUEST if problem.status < 500 else _INTERNAL_ERROR
    error = {"code": code, "message": problem.detail, "data": {"code": problem.code}}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, problem.status, headers)
