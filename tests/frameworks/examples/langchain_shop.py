"""The shop as LangChain's documentation would write it, with `create_agent`."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from effects import record
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain.tools import ToolRuntime, tool
from pydantic import BaseModel

MODEL = "openai:gpt-4o-mini"


@dataclass
class Customer:
    name: str
    lookups: list[str] = field(default_factory=list)


class Resolution(BaseModel):
    summary: str
    refunded: bool


@tool
async def order_status(order: str, runtime: ToolRuntime[Customer]) -> str:
    """Look up an order."""
    record(f"order_status {order}")
    runtime.context.lookups.append(order)
    return f"{order} of {runtime.context.name} has shipped"


@tool
def history(runtime: ToolRuntime[Customer]) -> str:
    """List the orders that have been looked up."""
    lookups = runtime.context.lookups
    return f"{len(lookups)} lookups: {', '.join(sorted(lookups))}"


@tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    record(f"refund {order} {amount}")
    return f"Refunded {amount}"


expert = create_agent(MODEL, system_prompt="You are the policy expert.")


@tool
def ask_expert(question: str) -> str:
    """Ask about the refund policy."""
    result = expert.invoke({"messages": [{"role": "user", "content": question}]})
    return result["messages"][-1].content


@dynamic_prompt
def instructions(request):
    return f"Help {request.runtime.context.name}. It is {datetime.now(UTC).isoformat()}."


_options = {
    "tools": [order_status, history, refund, ask_expert],
    "middleware": [instructions],
    "context_schema": Customer,
}
_support = create_agent(MODEL, **_options)
_resolver = create_agent(MODEL, response_format=Resolution, **_options)


def support(caller):
    return _support, Customer(caller.user)


def resolver(caller):
    return _resolver, Customer(caller.user)
