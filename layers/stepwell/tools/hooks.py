"""The `@startup` decorator, whose functions prepare a toolbox worker for its calls."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from stepwell.errors import ProjectError, StepwellError, describe_error
from stepwell.text import Json

Function = TypeVar("Function", bound=Callable[[], Any])

# The hooks are kept by name, so a module that is imported again replaces its own.
_hooks: dict[str, Callable[[], Any]] = {}
_finished: set[str] = set()


def startup(function: Function) -> Function:
    """Run a function once in each toolbox worker, before the worker's first call.

    Use it to make clients that calls share. The project's secrets are in `os.environ` by then. The
    function takes no arguments. If it is async, it runs on the event loop that async tools use. It
    may be in any module that your tools, guardrails or agents import at the top of their files.

    Example:
        @startup
        async def connect() -> None:
            global pool
            pool = await asyncpg.create_pool(os.environ["ORDERS_URL"])
    """
    if not inspect.isfunction(function):
        raise ProjectError("@startup goes on a function, with no parentheses.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ProjectError("A @startup function can't yield, since a worker ends without notice.")
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise ProjectError("A @startup function takes no arguments.") from None
    name = f"{function.__module__}:{function.__qualname__}"
    _hooks[name] = function
    _finished.discard(name)
    return function


def hooks_of(module: str) -> list[Callable[[], Any]]:
    return [hook for hook in _hooks.values() if hook.__module__ == module]


def preparation_for(request: Json) -> Json | None:
    """Return the request that readies a worker for this one, if this one calls the project's code.

    Preparing imports the tool's module and runs the start-up hooks, which has a time limit of its
    own.
    """
    if request["action"] in ("advance_code", "call_code"):
        return {"action": "prepare", "code": request["code"]}
    if request["action"] not in ("call", "approval", "guard"):
        return None
    return {"action": "prepare", "tool_code": request.get("tool_code")}


def run_hooks(wait: Callable[[Any], Any]) -> None:
    """Run the hooks that have not succeeded yet, in the order in which they were defined.

    `wait` awaits a value if it needs to. A hook that fails is tried again by the next request.
    """
    while _hooks.keys() - _finished:  # A hook may import a module that has another.
        name = next(name for name in _hooks if name not in _finished)
        try:
            wait(_hooks[name]())
        except BaseException as error:  # Even sys.exit() is the hook's own failure.
            is_ours = isinstance(error, StepwellError)
            reason = str(error) if is_ours else describe_error(error)
            raise ProjectError(
                f"The start-up hook {name} failed, so nothing was called. {reason}"
            ) from error
        _finished.add(name)
