"""Agents that use the rest of the OpenAI Agents SDK, for `test_openai_agents.py`."""

import agents
from agents import Agent, GuardrailFunctionOutput, ModelSettings, Runner, function_tool
from agents.mcp import MCPServerStdio
from effects import record
from pydantic import BaseModel

from stepwell import File, WaitFor


async def is_large(ctx, arguments, call_id):
    return arguments["amount"] > 10


@function_tool(needs_approval=is_large, timeout=30)
async def pay(amount: int) -> str:
    record(f"pay {amount}")
    return f"Paid {amount}"


clerk = Agent(name="Clerk", instructions="You are the clerk.", tools=[pay])
billing = Agent(
    name="Billing",
    instructions="You do the billing.",
    tools=[clerk.as_tool(tool_name="ask_clerk", tool_description="Ask the clerk.")],
    model="gpt-5",
    model_settings=ModelSettings(temperature=0.25, tool_choice="ask_clerk"),
)
triage = Agent(name="Triage", instructions="You sort requests.", handoffs=[billing])

poet = Agent(name="Poet", instructions="You are a poet.")


@function_tool
def ask_sync(topic: str) -> str:
    return Runner.run_sync(poet, topic).final_output


@function_tool
async def ask_streamed(topic: str) -> str:
    events = Runner.run_streamed(poet, topic).stream_events()
    raw = [it.data async for it in events if it.type == "raw_response_event"]
    return "".join(it.delta for it in raw if it.type == "response.output_text.delta")


editor = Agent(name="Editor", tools=[ask_sync, ask_streamed, pay])


@agents.input_guardrail
async def no_homework(ctx, agent, input):
    verdict = await Runner.run(Agent(name="Judge", instructions="You judge."), input)
    return GuardrailFunctionOutput(None, tripwire_triggered=verdict.final_output == "Homework")


@agents.output_guardrail
async def no_secrets(ctx, agent, output):
    return GuardrailFunctionOutput(None, tripwire_triggered="hunter2" in output)


@agents.tool_output_guardrail
def withhold(data):
    return agents.ToolGuardrailFunctionOutput.reject_content("Withheld.")


@function_tool(tool_output_guardrails=[withhold])
def password() -> str:
    return "hunter2"


guarded = Agent(
    name="Guarded", tools=[password], input_guardrails=[no_homework], output_guardrails=[no_secrets]
)


class Receipt(BaseModel):
    total: int


@function_tool
def receipt() -> Receipt:
    return Receipt(total=3)


@function_tool
def report():
    return File("report.txt", b"All is well.")


@function_tool
def await_payment():
    return WaitFor("payment")


@function_tool
def broken() -> str:
    raise KeyError("missing")


cashier = Agent(
    name="Cashier",
    tools=[receipt, report, await_payment, broken],
    output_type=Receipt,
    tool_use_behavior={"stop_at_tool_names": ["receipt"]},
)


@function_tool
async def remember() -> str:
    return (await Runner.run(poet, "Hello", session=agents.SQLiteSession("one"))).final_output


@function_tool
def photo() -> agents.ToolOutputImage:
    return agents.ToolOutputImage(image_url="data:image/png;base64,AAAA")


def refused(caller):
    searcher = Agent(name="Searcher", tools=[agents.WebSearchTool()])
    options = {
        "hosted": {"handoffs": [searcher]},
        "mcp": {"mcp_servers": [MCPServerStdio({"command": "true"})]},
        "prompt": {"prompt": {"id": "pmpt_1"}},
        "namespace": {"tools": agents.tool_namespace(name="shop", description="A", tools=[pay])},
        "setting": {"model_settings": ModelSettings(extra_body={"a": 1})},
        "tools": {"tools": [remember, photo]},
    }
    return Agent(name="Refused", **options[caller.context["case"]])
