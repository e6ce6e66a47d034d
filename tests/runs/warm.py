"""Imported ahead of the processes that test_kill.py forks, to do once what each would repeat."""

import asyncio
import gc
import tempfile
from importlib import import_module
from pathlib import Path

from stepwell.strategies.registry import Registry
from stepwell.tools import builtin
from stepwell_infra.local.toolbox import Toolbox
from tests.ledger import LAB


async def start_the_fork_server():
    with tempfile.TemporaryDirectory() as folder:
        toolbox = Toolbox(LAB, Path(folder, "log"))
        await toolbox.invoke({"action": "list"}, 60)
        await toolbox.close()


for name in (
    "tests.runs.test_kill",
    "stepwell.engine.step",
    "stepwell.features.order",
    "jsonschema",
    "httpcore",
):
    import_module(name)
builtin.specs()
Registry(LAB)
asyncio.run(start_the_fork_server())
gc.freeze()
