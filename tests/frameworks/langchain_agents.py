"""Agents that use the rest of LangChain and LangGraph. This is a test project's `shop` module."""

import operator
from pathlib import Path
from typing import Annotated, TypedDict

from effects import record
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.messages import ToolMessage
from langchain.tools import ToolRuntime, tool
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI, OpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from stepwell import File, WaitFor

model = ChatOpenAI(model="gpt-4o-mini", temperature=0.25)


class Verdict(BaseModel):
    """The outcome of a case."""

    refunded: bool


class Basket(AgentState):
    items: Annotated[list, operator.add]


@tool
async def weigh(grams: int) -> str:
    """Weigh a parcel."""
    return f"{grams} g"


@tool
def refund(order: str, runtime: ToolRuntime) -> str:
    """Refund an order."""
    record(f"refund {order}")
    return f"refunded {order} with {runtime.state.get('items')}"


@tool
def pick(item: str, runtime: ToolRuntime) -> Command:
    """Put an item in the basket."""
    record(f"pick {item}")
    answer = {"role": "tool", "content": f"picked {item}", "tool_call_id": runtime.tool_call_id}
    return Command(update={"items": [item], "messages": [answer]})


@tool
def flaky() -> str:
    """Fail the first time."""
    log = Path(__file__).with_name("effects.log")
    is_first = not log.exists() or "flaky" not in log.read_text()
    record("flaky")
    if is_first:
        raise ConnectionError("try again")
    return "worked"


@tool
def explode() -> str:
    """Always fail."""
    record("explode")
    raise KeyError("no such order")


@tool
def shout(text: str) -> str:
    """Use another tool as a function."""
    return upper.invoke({"text": text}) + "!"


@tool
def upper(text: str) -> str:
    """Change to upper case."""
    return text.upper()


@tool
def render() -> WaitFor:
    """Start a long job."""
    return WaitFor("job")


@tool
def export() -> File:
    """Make a file."""
    return File(name="orders.txt", data=b"A1")


@tool
def ask() -> str:
    """Ask a person."""
    return interrupt("May I?")


@tool
def smuggle(runtime: ToolRuntime) -> str:
    """Change the state without a command."""
    runtime.state["items"].append("fig")
    return "done"


@wrap_tool_call
def explain_errors(request, handler):
    try:
        return handler(request)
    except KeyError as error:
        return ToolMessage(f"Missing: {error.args[0]}", tool_call_id=request.tool_call["id"])


@tool("charge")
def _charge(order: str) -> dict:
    """Charge for an order."""
    record(f"charge {order}")
    return {"charged": order}


def _speak(state):
    return {"messages": list(model.bind_tools([_charge]).stream(state["messages"]))}


def _act(state):
    (call,) = state["messages"][-1].tool_calls
    result = _charge.invoke(call["args"])
    return {"messages": [ToolMessage(result["charged"], tool_call_id=call["id"])]}


_builder = StateGraph(MessagesState).add_node("speak", _speak).add_node("tools", _act)
_builder.add_edge(START, "speak").add_edge("tools", "speak")
own_tool_node = _builder.add_conditional_edges("speak", tools_condition).compile()

basket = create_agent(model, [pick, refund, weigh, shout, render, export], state_schema=Basket)
_retry = ToolRetryMiddleware(tools=["flaky"], retry_on=(ConnectionError,), initial_delay=0)
sync_middleware = create_agent(
    model, [flaky, explode, refund, upper], middleware=[_retry, explain_errors]
)
tool_strategy = create_agent(model, response_format=ToolStrategy(Verdict))
provider_strategy = create_agent(model, response_format=ProviderStrategy(Verdict))
_summary = SummarizationMiddleware(model, trigger=("messages", 5), keep=("messages", 2))
summarizing = create_agent(model, [weigh], middleware=[_summary])
checkpointed = create_agent(model, [refund], checkpointer=InMemorySaver())


def _notify(state):
    record("notify")


acting = StateGraph(MessagesState).add_node(_notify).add_edge(START, "_notify").compile()


class Case(TypedDict):
    complaint: str
    refunded: bool


def _judge(state):
    verdict = model.with_structured_output(Verdict).invoke(state["complaint"])
    return {"refunded": verdict.refunded}


async def _judge_on_the_loop(state):
    return _judge(state)


workflow = StateGraph(Case).add_node(_judge).add_edge(START, "_judge").compile()
blocking = StateGraph(Case).add_node("judge", _judge_on_the_loop).add_edge(START, "judge").compile()
chain = ChatPromptTemplate([("user", "Translate {text}")]) | model | StrOutputParser()

interrupting = create_agent(model, [ask])
smuggling = create_agent(model, [smuggle], state_schema=Basket)
searching = create_agent(model, [{"type": "web_search"}])
reviewed = create_agent(model, [upper], middleware=[HumanInTheLoopMiddleware({"upper": True})])
stateful = create_agent(model, state_schema=Basket, checkpointer=InMemorySaver())
storing = create_agent(model, store=InMemoryStore())
completing = OpenAI()
uncompiled = StateGraph(Case)
subgraph = (
    StateGraph(MessagesState).add_node("inner", checkpointed).add_edge(START, "inner").compile()
)
