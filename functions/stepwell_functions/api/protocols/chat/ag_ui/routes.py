"""The AG-UI route. The protocol's types are slow to import, so the first request loads them."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from stepwell_functions.api.dependencies import AnyMember
from stepwell_functions.api.problems import Problem
from stepwell_functions.api.protocols.chat.replies import ChatRoute
from stepwell_functions.api.protocols.files import public_url


class _Route(ChatRoute):
    def refusal(self, problem: Problem, headers: dict[str, str]) -> Response:
        event = {"type": "RUN_ERROR", "message": problem.detail, "code": problem.code}
        return JSONResponse(event, problem.status, headers)


router = APIRouter(route_class=_Route, tags=["ag-ui"])


@router.post("/ag-ui")
async def run_ag_ui(
    ctx: AnyMember,
    body: dict[str, Any],
    request: Request,
    agent: str | None = None,
    user: str | None = None,
) -> Response:
    """Take a RunAgentInput, and stream AG-UI events. Without `agent`, the message is routed."""
    from stepwell_functions.api.protocols.chat.ag_ui.turns import take_turn

    return await take_turn(ctx, body, agent, user, base_url=public_url(request))
