"""The shop's agents in Pydantic AI. `tests/frameworks/shop.py` says what an example must have."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from effects import record
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext

from stepwell import ToolContext


@dataclass
class Customer:
    name: str
    viewed: list[str] = field(default_factory=list)
    lookups: int = 0


class Resolution(BaseModel):
    summary: str
    refunded: bool


expert = Agent(instructions="You are the policy expert.")


def order_status(ctx: RunContext[Customer], order: str) -> str:
    """Look up an order."""
    record(f"order_status {order}")
    ctx.deps.viewed.append(order)
    ctx.deps.lookups += 1
    return f"{order} of {ctx.deps.name} has shipped"


async def history(ctx: RunContext[Customer]) -> str:
    """Say which orders have been looked up."""
    return f"{ctx.deps.lookups} lookups: {', '.join(sorted(ctx.deps.viewed))}"


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    record(f"refund {order} {amount}")
    return f"Refunded {amount}"


async def ask_expert(ctx: RunContext[Customer], question: str) -> str:
    """Ask the policy expert."""
    return (await expert.run(question, usage=ctx.usage)).output


def instructions() -> str:
    return f"You work in a shop. It is {datetime.now(UTC):%A %d %B %Y, %H:%M:%S.%f}."


TOOLS = [order_status, history, refund, ask_expert]
chat = Agent(deps_type=Customer, instructions=instructions, tools=TOOLS)
structured = Agent(
    deps_type=Customer, instructions=instructions, tools=TOOLS, output_type=Resolution
)


def support(caller: ToolContext):
    return chat, Customer(name=caller.user)


def resolver(caller: ToolContext):
    return structured, Customer(name=caller.user)
