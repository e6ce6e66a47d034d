"""Agents that use the rest of Strands, for `test_strands.py`."""

import sys
from pathlib import Path

from effects import record
from mcp import StdioServerParameters, stdio_client
from strands import Agent, ToolContext, tool
from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent
from strands.models import BedrockModel
from strands.multiagent import GraphBuilder, Swarm
from strands.session import FileSessionManager
from strands.tools.mcp import MCPClient

from stepwell import File, WaitFor

FOLDER = str(Path(__file__).parent / ".sessions")


@tool
def pay(amount: int) -> str:
    record(f"pay {amount}")
    return f"Paid {amount}"


clerk = Agent(name="clerk", system_prompt="You are the clerk.", tools=[pay])
manager = Agent(
    model=BedrockModel(temperature=0.25, stop_sequences=["END"]),
    tools=[clerk.as_tool(delegate=True)],
)


@tool
def today() -> str:
    record("today")
    return "Monday"


poet = Agent(name="poet", system_prompt="You are a poet.", tools=[today])


@tool
def ask_sync(topic: str) -> str:
    poet.tool.today()
    return str(poet(topic)).strip()


@tool
async def ask_streamed(topic: str) -> str:
    return "".join([event.get("data", "") async for event in poet.stream_async(topic)])


@tool
def count() -> int:
    editor.state.set("count", editor.state.get("count") + 1)
    return editor.state.get("count")


editor = Agent(tools=[ask_sync, ask_streamed, count, pay], state={"count": 0})


@tool
def report():
    return File("report.txt", b"All is well.")


@tool
def await_payment():
    return WaitFor("payment")


@tool
def flaky() -> str:
    record("flaky")
    raise TimeoutError("too slow")


def retry_once(event: AfterToolCallEvent):
    if isinstance(event.exception, TimeoutError) and not event.agent.state.get("retried"):
        event.agent.state.set("retried", True)
        event.retry = True


def cashier():
    server = StdioServerParameters(command=sys.executable, args=["-m", "mcp_server_time"])
    time = MCPClient(lambda: stdio_client(server))
    return Agent(tools=[report, await_payment, flaky, time], hooks=[retry_once])


@tool(context=True)
def interrupts(tool_context: ToolContext) -> str:
    return tool_context.interrupt("approval")


@tool
def photo() -> dict:
    image = {"format": "png", "source": {"bytes": b"png"}}
    return {"status": "success", "content": [{"image": image}]}


@tool(context=True)
def forget(tool_context: ToolContext) -> str:
    tool_context.agent.messages.clear()
    return "Forgotten."


@tool
async def blocks() -> str:
    return str(poet("Hello"))


@tool
def swarms() -> str:
    return str(Swarm([poet])("Hello"))


def ask_first(event: BeforeToolCallEvent):
    event.interrupt("approval")


def graph():
    builder = GraphBuilder()
    builder.add_node(poet)
    return builder.build()


def refused(caller):
    return {
        "session": lambda: Agent(session_manager=FileSessionManager(caller.run, FOLDER)),
        "guardrail": lambda: Agent(model=BedrockModel(guardrail_id="g", guardrail_version="1")),
        "preserve": lambda: Agent(tools=[poet.as_tool(preserve_context=True)]),
        "graph": graph,
        "hook": lambda: Agent(tools=[today], hooks=[ask_first]),
        "tools": lambda: Agent(tools=[interrupts, photo, forget, blocks, swarms]),
    }[caller.context["case"]]()
