"""Loaded on demand, as on Lambda, the API is the same API."""

from unittest.mock import MagicMock

import httpx
from fastapi.routing import iter_route_contexts

from stepwell_functions.api import create_app
from stepwell_functions.api.routers import ROUTERS


def lines(app):
    return [(route.path, route.methods) for route in iter_route_contexts(app.routes)]


def test_a_family_names_every_path_that_it_serves():
    for lazy in ROUTERS:
        for route in lazy.router().routes:
            assert lazy.covers(lazy.prefix + route.path), f"Add {route.path} to families.py."


async def test_routes_arrive_as_needed_and_keep_their_order():
    whole, app = create_app(MagicMock()), create_app(MagicMock(), on_demand=True)
    transport = httpx.ASGITransport(app, root_path="/stage")
    async with httpx.AsyncClient(transport=transport, base_url="http://api/stage") as client:
        assert (await client.get("/healthz")).status_code == 200
        assert [path for path, _ in lines(app)] == ["/openapi.json", "/healthz"]

        assert (await client.put("/v1/usage")).status_code == 405
        assert (await client.put("/v1/runs/any/trace")).status_code == 405
        assert (await client.get("/v1/nothing")).json()["code"] == "route_not_found"
        loaded = {path for path, _ in lines(app)}
        assert "/v1/usage" in loaded
        assert "/v1/feedback" not in loaded

        assert "/v1/feedback" in (await client.get("/openapi.json")).json()["paths"]
    assert lines(app) == lines(whole)
