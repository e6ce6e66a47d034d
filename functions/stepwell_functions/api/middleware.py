"""Middleware for cross-origin requests (CORS) and for W3C trace context."""

import os

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwell.runs import traceparent


def allow_origins(app: FastAPI) -> None:
    """Let pages from the comma-separated STEPWELL_CORS_ORIGINS call the API.

    Add this middleware last, so that error responses get its headers too. Cookies are never
    allowed, since keys travel in a header.
    """
    if origins := os.environ.get("STEPWELL_CORS_ORIGINS", "").replace(",", " ").split():
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Stepwell-Run", "Location", "Retry-After", "ETag"],
            max_age=7200,
        )


class Traceparents:
    """Middleware that saves the `traceparent` header, so that a run joins its caller's trace."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            traceparent.header.set(Headers(scope=scope).get("traceparent"))
        await self._app(scope, receive, send)
