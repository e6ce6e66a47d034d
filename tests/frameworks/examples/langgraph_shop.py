"""The shop as a graph that is built by hand, with plain functions as nodes and a `ToolNode`."""

import operator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from effects import record
from langchain.chat_models import init_chat_model
from langchain.messages import SystemMessage, ToolMessage
from langchain.tools import ToolRuntime, tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.runtime import Runtime
from langgraph.types import Command
from pydantic import BaseModel

model = init_chat_model("openai:gpt-4o-mini")


@dataclass(frozen=True)
class Customer:
    name: str


class State(MessagesState):
    lookups: Annotated[list[str], operator.add]
    structured_response: object


class Resolution(BaseModel):
    """How the case ended."""

    summary: str
    refunded: bool


@tool
def order_status(order: str, runtime: ToolRuntime[Customer]) -> Command:
    """Look up an order."""
    record(f"order_status {order}")
    text = f"{order} of {runtime.context.name} has shipped"
    answer = ToolMessage(text, tool_call_id=runtime.tool_call_id)
    return Command(update={"lookups": [order], "messages": [answer]})


@tool
def history(lookups: Annotated[list[str], InjectedState("lookups")]) -> str:
    """List the orders that have been looked up."""
    return f"{len(lookups)} lookups: {', '.join(lookups)}"


@tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    record(f"refund {order} {amount}")
    return f"Refunded {amount}"


@tool
async def ask_expert(question: str) -> str:
    """Ask about the refund policy."""
    messages = [("system", "You are the policy expert."), ("user", question)]
    return "".join([chunk.text async for chunk in model.astream(messages)])


TOOLS = [order_status, history, refund, ask_expert]


def build(*outputs):
    def speak(state: State, runtime: Runtime[Customer]):
        system = SystemMessage(f"Help {runtime.context.name}. It is {datetime.now(UTC)}.")
        return {
            "messages": model.bind_tools([*TOOLS, *outputs]).invoke([system, *state["messages"]])
        }

    def resolve(state: State):
        return {"structured_response": Resolution(**state["messages"][-1].tool_calls[0]["args"])}

    def route(state: State):
        calls = state["messages"][-1].tool_calls
        if not calls:
            return END
        return "resolve" if calls[0]["name"] == "Resolution" else "tools"

    builder = StateGraph(State, context_schema=Customer)
    builder.add_node(speak).add_node(resolve).add_node("tools", ToolNode(TOOLS))
    builder.add_edge(START, "speak").add_edge("tools", "speak")
    builder.add_conditional_edges("speak", route)
    return builder.compile()


def support(caller):
    return build(), Customer(caller.user)


def resolver(caller):
    return build(Resolution), Customer(caller.user)
