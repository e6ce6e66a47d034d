"""Stepwell runs durable AI agents. This module exports the public API.

Use `Client` or `AsyncClient` to start runs. Use `Agent` and the decorators `tool`, `startup`,
`strategy` and `guardrail` to extend a project. Each name is imported on first use, which keeps
`import stepwell` fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepwell.agent import Agent as Agent
    from stepwell.client import AsyncClient as AsyncClient
    from stepwell.client import Client as Client
    from stepwell.engine.context import Run as Run
    from stepwell.engine.task import Answer as Answer
    from stepwell.engine.task import Task as Task
    from stepwell.errors import ToolError as ToolError
    from stepwell.files import File as File
    from stepwell.frameworks.requests import current_call as current_call
    from stepwell.guardrails.checks import Block as Block
    from stepwell.guardrails.checks import Check as Check
    from stepwell.guardrails.custom import guardrail as guardrail
    from stepwell.strategies.registry import strategy as strategy
    from stepwell.tools.context import ToolContext as ToolContext
    from stepwell.tools.hooks import startup as startup
    from stepwell.tools.python import tool as tool
    from stepwell.tools.spec import WaitFor as WaitFor

_HOMES = {
    "Agent": "agent",
    "Answer": "engine.task",
    "AsyncClient": "client",
    "Block": "guardrails.checks",
    "Check": "guardrails.checks",
    "Client": "client",
    "File": "files",
    "Run": "engine.context",
    "Task": "engine.task",
    "ToolContext": "tools.context",
    "ToolError": "errors",
    "WaitFor": "tools.spec",
    "current_call": "frameworks.requests",
    "guardrail": "guardrails.custom",
    "startup": "tools.hooks",
    "strategy": "strategies.registry",
    "tool": "tools.python",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stepwell' has no attribute {name!r}")
    return getattr(import_module(f"stepwell.{_HOMES[name]}"), name)
