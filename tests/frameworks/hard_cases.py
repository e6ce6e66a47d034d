"""Agents that do what a replay finds hard. `test_core.py` runs this as the module `shop`."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx
from effects import record
from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, ModelRetry, RunContext, ToolReturn
from pydantic_ai.capabilities import Hooks

from stepwell import File, ToolContext, WaitFor, current_call

SHARED: list[str] = []
HERE = Path(__file__).parent


@dataclass
class Basket:
    items: list[str] = field(default_factory=list)
    lock: object = None


class OutOfStock(Exception):
    def __init__(self, item, *, left):
        super().__init__(f"{item} is out of stock")
        self.left = left


helper = Agent(instructions="You are the helper.")
tools = Agent(instructions=lambda: (HERE / "instructions.txt").read_text())


@helper.tool_plain
def stamp(text: str) -> str:
    record(f"stamp {text}")
    return "Stamped."


@tools.tool_plain
def echo(text: str, times: int = 1) -> str:
    return text * times


@tools.tool_plain
def card() -> dict:
    return {"card": "4111 1111 1111 1111"}


@tools.tool_plain
def statement() -> ToolReturn:
    return ToolReturn("Found.", content="The card is 4111 1111 1111 1111.")


@tools.tool_plain
def consult_in_pool(question: str) -> str:
    with ThreadPoolExecutor() as pool:
        return pool.submit(helper.run_sync, question).result().output


@tools.tool_plain
def picky(size: int) -> str:
    raise ModelRetry("Try a smaller size.")


@tools.tool_plain
def crash() -> str:
    raise ValueError("It broke.")


@tools.tool_plain(requires_approval=True)
def wipe() -> str:
    record("wipe")
    return "Wiped."


@tools.tool_plain
def render() -> WaitFor:
    return WaitFor(current_call().idempotency_key)


@tools.tool_plain
def report():
    return File("report.txt", b"Sales rose.")


@tools.tool_plain
def read_report() -> str:
    return current_call().files["report.txt"].data.decode()


@tools.tool_plain
async def consult(question: str) -> str:
    record("consult")
    return (await helper.run(question)).output


@tools.tool_plain
async def consult_unmarked(question: str) -> str:
    return (await helper.run(question)).output


@tools.tool_plain
async def escape(url: str) -> str:
    try:
        async with httpx.AsyncClient() as client:
            await client.post(f"{url}/chat/completions", json={"model": "gpt"})
    except Exception:
        return "Swallowed."
    return "Sent."


@tools.tool_plain
def remember(text: str) -> str:
    SHARED.append(text)
    return "Noted."


@tools.tool
def add(ctx: RunContext[Basket], item: str) -> int:
    ctx.deps.items.append(item)
    return len(ctx.deps.items)


@tools.tool
def lock(ctx: RunContext[Basket]) -> str:
    ctx.deps.lock = threading.Lock()
    return "Locked."


def general():
    return tools, Basket()


def sharing():
    return tools, Basket(items=SHARED)


def noisy():
    agent = Agent()

    @agent.instructions
    def log() -> str:
        record("instructions")
        return "Be brief."

    return agent


async def catching(caller: ToolContext):
    await asyncio.sleep(0)
    basket = Basket()

    async def explain(ctx, *, call, tool_def, args, error):
        return f"{type(error).__name__}: {error}, {error.left} left"

    agent = Agent(capabilities=[Hooks(tool_execute_error=explain)])

    @agent.tool_plain
    def order(item: str) -> str:
        raise OutOfStock(item, left=0)

    @agent.tool_plain
    def reset(item: str) -> str:
        basket.lock = item
        return "Reset."

    return agent, basket


class Payment(BaseModel):
    amount: int


def paying(caller: ToolContext):
    """Its hook multiplies each amount by 100, and supplies the caller's token."""

    async def convert(ctx, *, call, tool_def, args):
        if "payment" in args:
            return {"payment": Payment(amount=args["payment"].amount * 100)}
        return args | {"amount": args["amount"] * 100, "token": caller.context["token"]}

    def check(ctx, amount, token=""):
        if amount < 0:
            raise ModelRetry("The amount is negative.")

    bank = FunctionToolset()

    @bank.tool_plain(args_validator=check)
    def pay(amount: int, token: str = "") -> str:
        return f"Paid {amount}, {token == caller.context['token']}."

    @bank.tool_plain
    def pay_model(payment: Payment) -> str:
        return f"Paid {payment.amount}."

    hooks = Hooks(before_tool_execute=convert)
    return Agent(toolsets=[bank, bank.prefixed("bank")], capabilities=[hooks])


def leaking(caller: ToolContext):
    token = caller.context["token"]
    agent = Agent(instructions=f"The token is {token}.")

    @agent.tool_plain
    async def consult(question: str) -> str:
        return f"{(await helper.run(f'{question} {token}')).output} {token}"

    @agent.output_validator
    def sign(output: str) -> str:
        if output == "Fail.":
            raise ValueError(token)
        return f"{output} {token}"

    return agent
