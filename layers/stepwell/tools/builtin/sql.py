"""The tool that reads a project's own database."""

from stepwell.errors import ToolError
from stepwell.tools.invocation import Invocation
from stepwell.tools.python import tool


@tool(idempotent=True, timeout=150)
async def sql(
    call: Invocation,
    query: str | None = None,
    parameters: list[str | int | float | bool | None] | None = None,
) -> str:
    """Read from a PostgreSQL database. Call it first with no query, to see the tables.

    Args:
        query: One SELECT statement. Write $1, $2… in place of values.
        parameters: The values of $1, $2…
    """
    from stepwell.tools.builtin.backends import sql_queries

    if not (settings := call.revision.config.sql):
        raise ToolError("sql has no database. Set sql.secret in stepwell.yaml.")
    async with sql_queries.session(call.host, settings, call) as connection:
        if not query or not query.strip():
            return await sql_queries.describe(connection)
        return await sql_queries.select(connection, query, parameters or [], settings.max_rows)
