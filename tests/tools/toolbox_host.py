"""As much of a host as tools need, around a real toolbox."""

import asyncio
import subprocess
from contextlib import asynccontextmanager

from stepwell.tools.mcp.servers import close_servers
from stepwell_infra.local.toolbox import Toolbox


class ToolboxHost:
    def __init__(self, root, **options):
        self.root, self.log = root, root / ".stepwell" / "toolbox.log"
        self.pool = Toolbox(root, self.log, **options)
        self.toolbox = self.pool.invoke
        self.secrets = {}

    async def secret(self, name):
        return self.secrets.get(name)


@asynccontextmanager
async def toolbox_host(root, **options):
    host = ToolboxHost(root, **options)
    try:
        yield host
    finally:
        await host.pool.close()
        await close_servers()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")
