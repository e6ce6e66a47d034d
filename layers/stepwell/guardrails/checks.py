"""`Check`, which a guardrail is given, and the exceptions by which a guardrail ends a run."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stepwell.errors import StepwellError


@dataclass(frozen=True)
class Check:
    """A value that a guardrail is asked to check, and where in a run it comes from.

        @guardrail
        def no_shouting(check: Check):
            if check.stage == "output" and isinstance(check.value, str):
                return check.value.replace("!", ".")

    Attributes:
        value: Text, or a JSON value for a call's arguments and for an answer that has a schema.
        stage: One of `input`, `tool_call`, `tool_result` and `output`.
        tool: The tool's name at the two tool stages, and otherwise None.
        agent: The name of the agent that is acting, or None before the run has been routed.
        tenant: The tenant that the run belongs to.
        user: The user that the run is for, or None if the request named none.
        run: The run's id.
        context: The `context` that came with the request.
    """

    value: Any
    stage: str = "input"
    tool: str | None = None
    agent: str | None = None
    tenant: str = "default"
    user: str | None = None
    run: str = ""
    context: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The value as text. Any other value than a string is written as JSON."""
        value = self.value
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Block(Exception):
    """Raise this in a guardrail to end the run with the error code `guardrail_blocked`.

    The reason is shown to the run's caller, so it should not quote what was blocked.

        raise Block("refunds stop at 100.")
    """


class Stopped(StepwellError):
    """A guardrail blocked a value or could not check it. Strategies cannot catch this error."""

    def __init__(self, message: str, code: str, guardrail: str, check: Check) -> None:
        super().__init__(message, code=code)
        self.place = {"guardrail": guardrail, "stage": check.stage, "tool": check.tool}


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a JSON value with `change` applied to every text in it.

    Keys and whole numbers count as texts, since either can be a card's number.
    """
    match value:
        case str():
            return change(value)
        case dict():
            return {change(key): map_texts(item, change) for key, item in value.items()}
        case list():
            return [map_texts(item, change) for item in value]
        case int() if not isinstance(value, bool):
            return value if (changed := change(str(value))) == str(value) else changed
    return value
