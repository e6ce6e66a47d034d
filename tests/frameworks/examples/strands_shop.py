"""The shop's agents in Strands. `tests/frameworks/shop.py` says what an example must have.

The agents are globals, which Strands alone would fill with every user's messages and state.
"""

from datetime import UTC, datetime

from effects import record
from pydantic import BaseModel
from strands import Agent, ToolContext, tool


class Resolution(BaseModel):
    summary: str
    refunded: bool


expert = Agent(system_prompt="You are the policy expert.")


@tool(context=True)
def order_status(order: str, tool_context: ToolContext) -> str:
    """Look up an order."""
    record(f"order_status {order}")
    state = tool_context.agent.state
    state.set("viewed", [*state.get("viewed"), order])
    tool_context.invocation_state["lookups"] += 1
    return f"{order} of {tool_context.invocation_state['customer']} has shipped"


@tool(context=True)
async def history(tool_context: ToolContext) -> str:
    """Say which orders have been looked up."""
    viewed = sorted(tool_context.agent.state.get("viewed"))
    return f"{tool_context.invocation_state['lookups']} lookups: {', '.join(viewed)}"


@tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    record(f"refund {order} {amount}")
    return f"Refunded {amount}"


@tool
def ask_expert(question: str) -> str:
    """Ask the policy expert."""
    return str(expert(question))


SETTINGS = {
    "system_prompt": f"You work in a shop. It is {datetime.now(UTC):%A %d %B %Y, %H:%M:%S.%f}.",
    "tools": [order_status, history, refund, ask_expert],
    "state": {"viewed": []},
}
chat = Agent(**SETTINGS)
structured = Agent(**SETTINGS, structured_output_model=Resolution)


def support(caller):
    return chat, {"customer": caller.user, "lookups": 0}


def resolver(caller):
    return structured, {"customer": caller.user, "lookups": 0}
