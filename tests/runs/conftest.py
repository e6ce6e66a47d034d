import httpx
import pytest_asyncio

from stepwell.testing import harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER
from tests.project.folders import write


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(request, tmp_path_factory):
    """The project in the test module's `FILES`, running on the local host, and a client for it."""
    async with (
        harness(write(tmp_path_factory.mktemp("project"), request.module.FILES)) as lab,
        serve(lab.host, owner_keys=[OWNER]) as url,
        httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as api,
    ):
        yield lab, api
