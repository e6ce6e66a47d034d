"""Pydantic AI in a DBOS workflow, in which each model call and each tool call is a step."""

import asyncio
import os

from dbos import DBOS
from framework_project.adder import add, build
from psycopg.conninfo import conninfo_to_dict
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_peer import UNLIMITED, note_events, serve
from sqlalchemy import URL

_options = conninfo_to_dict(os.environ["PEER_DATABASE_URL"])
_url = URL.create(
    "postgresql",
    username=_options.pop("user"),
    password=_options.pop("password", None),
    database=_options.pop("dbname"),
    query=_options,
)
DBOS(
    config={
        "name": "adder",
        "system_database_url": _url.render_as_string(hide_password=False),
        "enable_otlp": False,
        "log_level": "WARNING",
    }
)
# DBOS records a function tool's result only if the function is declared to be a step.
agent = build(DBOS.step()(add), capabilities=[DBOSDurability()])


@DBOS.workflow()
async def run_durably(prompt):
    # Given to DBOSDurability, the handler would add two steps to each round. Here it adds none.
    result = await agent.run(prompt, usage_limits=UNLIMITED, event_stream_handler=note_events)
    return result.output


DBOS.launch()
asyncio.run(serve(run_durably))
DBOS.destroy()
