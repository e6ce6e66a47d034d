"""A project that runs one framework's example agents, and the model that drives them.

Each file in examples/ is the same shop in another framework. It has two factories that take the
caller: `support`, which answers in text, and `resolver`, whose output has `summary` and `refunded`.
Their instructions tell the time, and both have these tools:

- `order_status(order)` records `order_status ORDER`, counts the look-up in the agent's deps or
  state, and returns `ORDER of USER has shipped`.
- `history()` returns `N lookups: A, B` from those deps.
- `refund(order, amount)` records `refund ORDER AMOUNT`, and returns `Refunded AMOUNT`.
- `ask_expert(question)` runs an agent whose instructions are `You are the policy expert.`
"""

import json
from pathlib import Path
from textwrap import dedent

import yaml

from stepwell.testing import Call, Say
from stepwell.tools.results import READ_RESULT
from stepwell.tools.withdrawal import WITHDRAW_CALL

EXAMPLES = sorted((Path(__file__).parent / "examples").glob("*_shop.py"))
RESOLUTION = {"summary": "Refunded A1.", "refunded": True}
ANSWER = "Your refund is on its way."
EFFECTS = ["order_status A1", "order_status B2", "refund A1 30"]
_TOOLS = {"order_status", "history", "refund", "ask_expert", READ_RESULT.name, WITHDRAW_CALL.name}
_EFFECTS_MODULE = """
    from pathlib import Path

    def record(effect):
        with Path(__file__).with_name("effects.log").open("a") as log:
            print(effect, file=log)
"""


def write_project(root, source, **agents):
    """Write a project whose module `shop` has this source. Each keyword is an agent's file."""
    (root / "agents").mkdir(parents=True, exist_ok=True)
    (root / "stepwell.yaml").write_text("model: openai/gpt-4o-mini\n")
    (root / "shop.py").write_text(dedent(source))
    (root / "effects.py").write_text(dedent(_EFFECTS_MODULE))
    for name, settings in agents.items():
        (root / "agents" / f"{name}.yaml").write_text(yaml.safe_dump(settings))
    return root


def write_shop(root, example):
    rules = {"approve": ["refund"], "idempotent": ["ask_expert"]}
    agents = {name: {"code": f"shop:{name}", **rules} for name in ("support", "resolver")}
    return write_project(root, example.read_text(), **agents)


def effects(root):
    log = root / "effects.log"
    return sorted(log.read_text().splitlines()) if log.exists() else []


def respond(request):
    """Look up two orders at once, ask the expert, refund, read the deps, and answer."""
    if "policy expert" in request.instructions:
        return "Refunds are allowed."
    rounds = [
        [Call("order_status", {"order": "A1"}), Call("order_status", {"order": "B2"})],
        [Call("ask_expert", {"question": "May I refund A1?"})],
        [Call("refund", {"order": "A1", "amount": 30})],
        [Call("history")],
    ]
    if request.turn < len(rounds):
        return Say(calls=rounds[request.turn])
    return answer(request)


def answer(request):
    """Answer in whichever way the framework has asked for."""
    output_tools = [name for name in request.tools if name not in _TOOLS]
    if output_tools:
        return Say(calls=[Call(output_tools[0], RESOLUTION)])
    if "response_format" in request.body:
        return json.dumps(RESOLUTION)
    return Say(ANSWER, chunks=4)
