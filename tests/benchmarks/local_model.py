"""How often a local model makes the right call and then reports its result.

    python -m tests.benchmarks.local_model [--model REPO] [GROUP ...]

The prompts and expected calls are model-written. Never tune on a held-out group.
"""

import argparse
import asyncio
import json
import logging
import re
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import httpx
import yaml
from mcp_server_time.server import create_server

import stepwell_infra
from stepwell.models.prompt.toolspecs import offer
from stepwell.tools.python import load_tools
from stepwell.tools.spec import ToolSpec
from stepwell_infra.local.model import DEFAULT_MODEL, LocalModels

STARTER = Path(stepwell_infra.__file__).with_name("starter")
AGENT = yaml.safe_load((STARTER / "agents/support.yaml").read_text())


def function(name, description, /, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    spec = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": spec}


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
OFFICE = [
    function("get_weather", "Get the weather forecast for a city.", city=TEXT),
    function("add", "Add two numbers.", a=NUMBER, b=NUMBER),
    function("search_docs", "Search the documentation.", query=TEXT),
]
HOME = [
    function("stock_price", "Get the latest price of a stock.", symbol=TEXT),
    function("set_timer", "Start a countdown timer.", minutes=NUMBER),
    function("files__read_file", "Read a file's contents. Fails if it is binary.", path=TEXT),
    function("switch_lights", "Turn the lights on or off.", state={"enum": ["on", "off"]}),
]


@dataclass
class Case:
    prompt: str
    tool: str | None = None
    arguments: dict | None = None  # None accepts any.
    says: str = ""  # The answer must contain this.
    result: str = ""  # What a tool outside the starter returns.


def status(prompt, order):
    says = {"A1001": "Friday", "A1002": "tomorrow", "A1003": "Monday"}.get(order, "no order")
    return Case(prompt, "order_status", {"order_id": order}, says)


def refund(prompt, order):
    return Case(prompt, "refund", {"order_id": order}, "refunded")


def clock(prompt, zone):
    return Case(prompt, "time__get_current_time", {"timezone": zone})


GROUPS = {
    "starter-tuned": [
        status("Where is order A1001?", "A1001"),
        clock("What time is it in Tokyo?", "Asia/Tokyo"),
        refund("Refund order A1001", "A1001"),
        Case("hello"),
        status("Has A1002 shipped yet?", "A1002"),
        status("What's the status of my order A1003?", "A1003"),
        status("when will A1001 arrive", "A1001"),
        status("Where is order B7?", "B7"),
        clock("Tell me the time in London", "Europe/London"),
        clock("time in Paris", "Europe/Paris"),
        refund("I want my money back for A1002", "A1002"),
        refund("Please cancel and refund A1003", "A1003"),
        Case("Thanks!"),
        Case("Who are you?"),
        Case("What can you do?"),
    ],
    "starter-held-out": [
        status("Can you track order A1002 for me?", "A1002"),
        status("where's A1003", "A1003"),
        status("Any news on my order? It's A1001.", "A1001"),
        status("Check order A1002", "A1002"),
        status("Is order A9999 on its way?", "A9999"),
        clock("What's the current time in Berlin?", "Europe/Berlin"),
        clock("what time is it in new york right now", "America/New_York"),
        clock("Do you know what time it is in Singapore?", "Asia/Singapore"),
        refund("Can I get a refund on A1003?", "A1003"),
        refund("The lamp is broken, refund A1002 please", "A1002"),
        refund("I'd like to return order A1001", "A1001"),
        Case("Good morning"),
        Case("ok bye"),
        Case("Are you a robot?"),
    ],
    "other-tuned": [
        Case("Will it rain in Paris?", "get_weather", {"city": "Paris"}, "rain", "Light rain."),
        Case("What is 12 plus 30?", "add", {"a": 12, "b": 30}, "42", "42"),
        Case("Find the docs on logging", "search_docs", None, "LOG_LEVEL", "Set LOG_LEVEL."),
        Case("hey"),
    ],
    "other-held-out": [
        Case("How much is AAPL trading at?", "stock_price", {"symbol": "AAPL"}, "231", "231.5"),
        Case("Set a timer for 15 minutes", "set_timer", {"minutes": 15}, "15", "15:00 to go."),
        Case("Remind me in 5 minutes", "set_timer", {"minutes": 5}, "5", "5:00 to go."),
        Case("What is in todo.txt?", "files__read_file", {"path": "todo.txt"}, "milk", "Buy milk"),
        Case("Lights off please", "switch_lights", {"state": "off"}, "off", '{"lights": "off"}'),
        Case("Turn on the lamp", "switch_lights", {"state": "on"}, " on", '{"lights": "on"}'),
        Case("Hello, nice to meet you"),
    ],
}


class Starter:
    """The starter's real tools, with their real schemas."""

    def __init__(self):
        self.python = load_tools(STARTER)
        self.time = create_server("Etc/UTC")

    async def tools(self):
        specs = {n: (t.spec.description, t.spec.parameters) for n, t in self.python.items()}
        for tool in await self.time.list_tools():
            specs[f"time/{tool.name}"] = tool.description, tool.input_schema
        return [offer(ToolSpec(name, *specs[name])) for name in AGENT["tools"]]

    async def call(self, name, arguments):
        try:
            if name in self.python:
                return self.python[name].call(arguments, Mock(user="ada", idempotency_key="key"))
            result = await self.time.call_tool(name.removeprefix("time__"), arguments)
            return result.content[0].text
        except Exception as error:
            return f"Error: {error}"


async def complete(url, messages, **options):
    """The chunks of one reply."""
    body = {"messages": messages, "stream": True, **options}
    async with httpx.AsyncClient(timeout=300, trust_env=False) as client:
        response = await client.post(f"{url}/chat/completions", json=body)
    frames = response.raise_for_status().text.removesuffix("data: [DONE]\n\n").split("\n\n")
    return [json.loads(frame.removeprefix("data: ")) for frame in frames if frame]


def message(chunks):
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    return {
        "role": "assistant",
        "content": "".join(delta.get("content", "") for delta in deltas),
        "tool_calls": [call for delta in deltas for call in delta.get("tool_calls", [])],
    }


async def attempt(url, case, tools, starter):
    """Whether the tool, the whole call and the answer were right, and what was said."""
    messages = [
        {"role": "system", "content": AGENT["instructions"]},
        {"role": "user", "content": case.prompt},
    ]
    reply = message(await complete(url, messages, tools=tools, max_tokens=80))
    name, arguments, says = None, None, case.says
    for call in reply["tool_calls"]:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        result = case.result or await starter.call(name, arguments)
        if hour := re.search(r"T(\d\d:\d\d)", result):
            says = hour[1]
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        reply = message(await complete(url, messages, tools=tools, max_tokens=80))
    right_call = name == case.tool and case.arguments in (None, arguments)
    right_answer = right_call and bool(reply["content"]) and says in reply["content"]
    return (name == case.tool, right_call, right_answer), f"{name} {arguments} {reply['content']!r}"


async def measure(url, group):
    starter, scores, seconds = Starter(), [], []
    others = {"other-tuned": OFFICE, "other-held-out": HOME}
    tools = others.get(group) or await starter.tools()
    for case in GROUPS[group]:
        start = time.monotonic()
        score, said = await attempt(url, case, tools, starter)
        scores.append(score)
        seconds.append(time.monotonic() - start)
        print(f"  {'ok  ' if all(score) else 'MISS'} {seconds[-1]:4.1f} s {case.prompt} -> {said}")
    tool, call, answer = map(sum, zip(*scores, strict=True))
    print(f"{group}: of {len(scores)}, tool {tool}, call {call}, answer {answer};", end=" ")
    print(f"median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        models = LocalModels(Path(scratch, "model.log"))
        url = await models.url(options.model.removeprefix("local/"))
        for group in options.groups:
            await measure(url, group)
        await models.close()


if __name__ == "__main__":
    asyncio.run(main())
