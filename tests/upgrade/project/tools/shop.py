"""Each side effect is a line in the ledger. Nothing here guards against a repeat."""

import json
import os
import threading
from pathlib import Path

from stepwell import ToolContext, tool


def _record(action: str, order: str, caller: ToolContext) -> str:
    line = {
        "what": f"{action} {order}",
        "key": caller.idempotency_key,
        "context": {**caller.context},
    }
    with Path(os.environ["SHOP_LEDGER"]).open("a") as ledger:
        ledger.write(json.dumps(line) + "\n")
    if order == os.environ.get("SHOP_HANGS_ON"):
        threading.Event().wait()
    return f"{action} {order} went through"


@tool(timeout=300)
def charge(order: str, caller: ToolContext) -> str:
    """Charge for an order."""
    return _record("charge", order, caller)


@tool
def refund(order: str, caller: ToolContext) -> str:
    """Pay an order back."""
    return _record("refund", order, caller)


@tool(timeout=300, idempotent=True)
def reserve(order: str, caller: ToolContext) -> str:
    """Set an order's goods aside."""
    return _record("reserve", order, caller)


@tool(idempotent=True)
def catalogue() -> str:
    """List the goods. The list is too long to show a model whole."""
    return "kettle, " * 2100 + "and last of all a teapot"
