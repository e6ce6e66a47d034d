"""Where the WebSocket is. On AWS it is an API of its own, at another address."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

public = APIRouter(tags=["websocket"])


class SocketAddress(BaseModel):
    url: str


@public.get("/v1/socket")
async def find_socket(request: Request) -> SocketAddress:
    """Needs no key, and touches no database."""
    return SocketAddress(url=await request.app.state.services.platform.host.socket_url())
