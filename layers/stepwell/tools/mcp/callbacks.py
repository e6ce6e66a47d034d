"""Answers the requests that servers on protocol revisions before 2026 send during a call.

A run cannot be suspended while such a call is open, so questions for a person are declined.
"""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from mcp_types import INVALID_REQUEST, CreateMessageResult, ElicitResult, ErrorData, ListRootsResult

from stepwell.errors import StepwellError
from stepwell.text import Json
from stepwell.tools.mcp.exchange import Peer

logger = logging.getLogger(__name__)


def callbacks(peer: Peer) -> dict[str, Any]:
    """Return the client's callbacks. The SDK declares a capability for each that is not None."""
    return {
        "elicitation_callback": partial(_decline, peer),
        "list_roots_callback": partial(_list_roots, peer) if peer.server.roots else None,
        "sampling_callback": partial(_sample, peer) if peer.server.sampling else None,
    }


def roots(peer: Peer) -> Json:
    return {"roots": [{"uri": _uri(peer.root, root)} for root in peer.server.roots]}


def _uri(project: Path, root: str) -> str:
    if root.startswith("file://"):
        return root
    return (project / Path(root).expanduser()).resolve().as_uri()


async def _list_roots(peer: Peer, context: Any) -> ListRootsResult:
    return ListRootsResult.model_validate(roots(peer))


async def _decline(peer: Peer, context: Any, params: Any) -> ElicitResult:
    logger.warning("Declined a question from %s, whose protocol can't wait for one.", peer.source)
    return ElicitResult(action="decline")


async def _sample(peer: Peer, context: Any, params: Any) -> CreateMessageResult | ErrorData:
    if not peer.sample:
        why = "Sampling needs a run, and over stdio it needs protocol revision 2026-07-28."
        return ErrorData(code=INVALID_REQUEST, message=why)
    try:
        request = params.model_dump(mode="json", by_alias=True, exclude_none=True)
        return CreateMessageResult.model_validate(await peer.sample(request))
    except StepwellError as error:
        return ErrorData(code=INVALID_REQUEST, message=error.message)
