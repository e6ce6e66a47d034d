from types import SimpleNamespace

from stepwell.project.config import Agent, ProjectConfig
from stepwell.tools.catalog import list_servers


class Catalog:
    """Has listed every server but `new` before."""

    def __init__(self):
        self.asked = []

    async def is_listed(self, revision, source):
        return source != "new"

    async def list_server(self, revision, source):
        self.asked.append(source)
        return "new is down." if source == "new" else None

    async def left_out(self, revision, source):
        return []

    async def listed_parameters(self, revision, source):
        return {} if source == "new" else {f"{source}/refund": {}}


async def test_a_deploy_lists_the_projects_own_server_again_and_tells_of_misspelt_tools():
    servers = {
        "own": {"command": "python", "args": ["servers/shop_server.py"]},
        "package": {"command": "python", "args": ["-m", "mcp_server_time"]},
        "new": {"url": "http://localhost/mcp"},
    }
    agent = Agent(name="clerk", tools=["own/*", "package/refnd", "new/any"], approve=["own/refnd"])
    revision = SimpleNamespace(config=ProjectConfig(mcp=servers), agents={"clerk": agent})
    assert await list_servers(catalog := Catalog(), revision) == [
        "new is down.",
        "Agent clerk: tools: the server lists no 'package/refnd'. Did you mean 'package/refund'?",
        "Agent clerk: approve: the server lists no 'own/refnd'. Did you mean 'own/refund'? "
        "Until it does, every tool of own needs approval.",
    ]
    assert catalog.asked == ["own", "new"]
