"""Each side effect is a line in the ledger. Nothing here guards against a repeat."""

import os
import signal
from pathlib import Path

from stepwell import ToolContext, tool


def _die(name: str, caller: ToolContext) -> None:
    with Path(caller.context["ledger"]).with_suffix(".deaths").open("a") as deaths:
        deaths.write(f"{name}\n")
    os.kill(os.getpid(), signal.SIGKILL)


@tool(timeout=5)
def act(name: str, caller: ToolContext, dies: str = "") -> str:
    """Take effect. Its process may be killed just before, or just after."""
    if dies == "before":
        _die(name, caller)
    with Path(caller.context["ledger"]).open("a") as ledger:
        ledger.write(f"{name}\n")
    if dies == "after":
        _die(name, caller)
    return f"did {name}"


@tool(timeout=5, approve=True)
def act_if_approved(name: str, caller: ToolContext, dies: str = "") -> str:
    """The same, once a person agrees."""
    return act(name, caller, dies)


@tool(timeout=5, idempotent=True)
def look(name: str) -> str:
    """Have no effect."""
    return f"saw {name}"
