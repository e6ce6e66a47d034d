"""A2A's endpoints: `/a2a`, which routes each message, and `/a2a/{agent}` for one agent."""

import asyncio
from functools import cache
from importlib import import_module
from typing import Any

from fastapi import APIRouter, Request, Response

from stepwell.errors import RequestError
from stepwell_functions.api.auth import ProtocolRoute
from stepwell_functions.api.dependencies import AnyViewer
from stepwell_functions.api.protocols.a2a.errors import Code, RpcError, failure_response
from stepwell_functions.api.protocols.files import public_url

_CARD = "/.well-known/agent-card.json"


class _RpcRoute(ProtocolRoute):
    def failure(self, error: Exception, request: Request) -> Response:
        if type(error) is RequestError:  # The request failed before it reached a method.
            return failure_response(None, RpcError(Code.INVALID_REQUEST, error.message))
        return failure_response(None, error)


router = APIRouter(route_class=_RpcRoute, include_in_schema=False)
public = APIRouter(include_in_schema=False)


@router.post("/a2a")
@router.post("/a2a/{agent}")
async def serve_a2a(ctx: AnyViewer, body: dict[str, Any], request: Request) -> Response:
    await asyncio.to_thread(_load_sdk)
    from stepwell_functions.api.protocols.a2a.methods import answer

    return await answer(ctx, request, body, public_url(request))


@public.get(_CARD)
@public.get("/a2a" + _CARD)
@public.get("/a2a/{agent}" + _CARD)
async def agent_card(request: Request) -> Response:
    await asyncio.to_thread(_load_sdk)
    from stepwell_functions.api.protocols.a2a.cards import card_response

    return await card_response(request, public_url(request))


@cache
def _load_sdk() -> None:
    import_module("stepwell_functions.api.protocols.a2a.methods")
