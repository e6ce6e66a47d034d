"""Which pages may call the API. A key travels in a header, so cookies are never allowed."""

import os

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwell.runs import traceparent


def allow_origins(app: FastAPI) -> None:
    """Those in STEPWELL_CORS_ORIGINS, between commas. Added last, it covers errors too."""
    if origins := os.environ.get("STEPWELL_CORS_ORIGINS", "").replace(",", " ").split():
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Stepwell-Run", "Location", "Retry-After", "ETag"],
            max_age=7200,
        )


# Lets a run that any route starts continue its caller's trace.


class Traceparents:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            traceparent.header.set(Headers(scope=scope).get("traceparent"))
        await self._app(scope, receive, send)
