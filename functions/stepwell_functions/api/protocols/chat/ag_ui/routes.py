"""AG-UI's route. Its types take a while to load, so they wait for the first request."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from stepwell_functions.api.dependencies import AnyMember
from stepwell_functions.api.problems import Problem
from stepwell_functions.api.protocols.chat.replies import ProtocolRoute


class _Route(ProtocolRoute):
    def refusal(self, problem: Problem, headers: dict[str, str]) -> Response:
        event = {"type": "RUN_ERROR", "message": problem.detail, "code": problem.code}
        return JSONResponse(event, problem.status, headers)


router = APIRouter(route_class=_Route, tags=["ag-ui"])


@router.post("/ag-ui")
async def run_ag_ui(
    visit: AnyMember, body: dict[str, Any], agent: str | None = None, user: str | None = None
) -> Response:
    """Takes a RunAgentInput, and replies with AG-UI's events. With no `agent`, it is routed."""
    from stepwell_functions.api.protocols.chat.ag_ui.turns import take_turn

    return await take_turn(visit, body, agent, user)
