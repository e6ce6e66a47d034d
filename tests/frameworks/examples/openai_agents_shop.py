"""The shop's agents in the OpenAI Agents SDK. `tests/frameworks/shop.py` says what they do."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from agents import Agent, RunContextWrapper, Runner, function_tool
from effects import record
from pydantic import BaseModel

from stepwell import ToolContext


@dataclass
class Customer:
    name: str
    viewed: list[str] = field(default_factory=list)
    lookups: int = 0


class Resolution(BaseModel):
    summary: str
    refunded: bool


expert = Agent(name="Expert", instructions="You are the policy expert.")


@function_tool
def order_status(ctx: RunContextWrapper[Customer], order: str) -> str:
    """Look up an order."""
    record(f"order_status {order}")
    ctx.context.viewed.append(order)
    ctx.context.lookups += 1
    return f"{order} of {ctx.context.name} has shipped"


@function_tool
async def history(ctx: RunContextWrapper[Customer]) -> str:
    """Say which orders have been looked up."""
    return f"{ctx.context.lookups} lookups: {', '.join(sorted(ctx.context.viewed))}"


@function_tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    record(f"refund {order} {amount}")
    return f"Refunded {amount}"


@function_tool
async def ask_expert(question: str) -> str:
    """Ask the policy expert."""
    return (await Runner.run(expert, question)).final_output


def instructions(ctx: RunContextWrapper[Customer], agent: Agent[Customer]) -> str:
    return f"You work in a shop. It is {datetime.now(UTC):%A %d %B %Y, %H:%M:%S.%f}."


chat = Agent[Customer](
    name="Support", instructions=instructions, tools=[order_status, history, refund, ask_expert]
)
structured = chat.clone(output_type=Resolution)


def support(caller: ToolContext):
    return chat, Customer(name=caller.user)


def resolver(caller: ToolContext):
    return structured, Customer(name=caller.user)
