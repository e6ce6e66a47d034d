"""The route that gives the WebSocket's address. On AWS the WebSocket is a separate API."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

public = APIRouter(tags=["websocket"])


class SocketAddress(BaseModel):
    url: str


@public.get("/v1/socket")
async def find_socket(request: Request) -> SocketAddress:
    """Get the WebSocket's URL. This needs no key, and does not touch the database."""
    return SocketAddress(url=await request.app.state.services.platform.host.socket_url())
