"""The parameters of one model call, fitted to what the model takes.

A strategy or a chat client doesn't know which model will answer, so what it asks for is dropped if
the table says that the model would refuse it, or if a refusal names it. A refusal that names a
parameter of the project's own is an error, since only the project's author can mend that.
"""

import re

from stepwell.models.capabilities import capabilities, unsupported_parameters
from stepwell.models.endpoint import Endpoint
from stepwell.models.failures import Cause, Failure
from stepwell.models.output_format import response_format
from stepwell.models.request import Request
from stepwell.project.config import Model
from stepwell.text import Json

DEFAULT_MAX_TOKENS = 4096
REASONING_MAX_TOKENS = 32_000  # Thinking counts against the limit, so it needs room of its own.

_LEAST_BUDGET = 1024  # Claude refuses a smaller thinking budget.
_BUDGETS = {"minimal": 1024, "low": 1024, "medium": 2048, "high": 4096, "xhigh": 8192, "max": 16384}
_LIMIT_NAMES = ("max_completion_tokens", "max_output_tokens")
# How providers' refusals name a parameter, where that is not just its own name.
_SPELLINGS = {
    "response_format": r"response.?(format|schema|mime)|json.?schema|output.?(format|config)"
    r"|text.?format|structured output|grammar",
    "stream_options": r"stream_options|include_usage",
    "reasoning_effort": r"reasoning.?(effort|config)",
    "stop": r"stop.?sequences|['\"`]stop['\"`]",
}


class Parameters:
    """Everything in a request's body but the model's name, the messages and the tools."""

    def __init__(self, request: Request, model: Model, endpoint: Endpoint) -> None:
        self._able = capabilities(model.name)
        self._limit_field = endpoint.max_tokens_field
        self._can_rename_limit = endpoint.wire not in ("responses", "bedrock")
        own = _renamed(model.parameters)
        asked = self._in_range(_renamed(request.parameters), endpoint)
        values: Json = {"stream_options": {"include_usage": True}}
        if request.output_schema is not None:
            values["response_format"] = response_format(
                request.output_schema, endpoint, has_tools=bool(request.tools)
            )
        values |= own | asked
        if not request.tools:
            values |= {"tool_choice": None, "parallel_tool_calls": None}
        refused = unsupported_parameters(model, values)
        self._values = {k: v for k, v in values.items() if v is not None and k not in refused}
        self._own = own.keys() - asked.keys()
        self._give_effort_as_budget()
        self.reasons = self._able.reasons(self._values)
        self.has_own_limit = "max_tokens" in self._values
        self.max_tokens = self._take_max_tokens()

    def body(self, max_tokens: int) -> Json:
        """The fields for an attempt with this limit, which a run's budget may have lowered."""
        body: Json = self._values | {self._limit_field: max_tokens}
        if self._thinking_budget() >= max_tokens:  # Claude wants room left for the answer.
            thinking = body.pop("thinking")
            if max_tokens // 2 >= _LEAST_BUDGET:
                body["thinking"] = thinking | {"budget_tokens": max_tokens // 2}
        return body

    def drop_named(self, reason: str) -> bool:
        """Drop or rename the parameters that a provider's refusal names. Return whether any was."""
        asks_for_new_name = self._limit_field == "max_tokens" and "max_completion_tokens" in reason
        if self._can_rename_limit and asks_for_new_name:
            self._limit_field = "max_completion_tokens"
            return True
        named = [key for key in self._values.keys() - self._own if _is_named(key, reason)]
        for key in named:
            del self._values[key]
        return bool(named)

    def _in_range(self, parameters: Json, endpoint: Endpoint) -> Json:
        """Cap the temperature at 1 for Claude and Bedrock. OpenAI's scale goes up to 2."""
        temperature = parameters.get("temperature")
        is_capped = self._able.family == "claude" or endpoint.wire == "bedrock"
        if is_capped and isinstance(temperature, int | float) and temperature > 1:
            return parameters | {"temperature": 1}
        return parameters

    def _give_effort_as_budget(self) -> None:
        """Replace `reasoning_effort` with a budget of thinking tokens, for Claude before 4.6.

        The budget must be less than `max_tokens`. `body` lowers or drops a budget that is not.
        """
        effort = self._values.get("reasoning_effort")
        if self._able.thinks_on_a_budget and effort in _BUDGETS:
            del self._values["reasoning_effort"]
            thinking = {"type": "enabled", "budget_tokens": _BUDGETS[effort]}
            self._values.setdefault("thinking", thinking)

    def _thinking_budget(self) -> int:
        thinking = self._values.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        return budget if isinstance(budget, int) else 0

    def _take_max_tokens(self) -> int:
        limit = self._values.pop("max_tokens", None)
        if limit is not None and (not isinstance(limit, int) or limit < 1):
            reason = f"max_tokens must be a whole number above 0, not {limit!r}"
            raise Failure(Cause.REJECTED, reason)
        if limit is not None:
            return limit
        if self._thinking_budget():
            return DEFAULT_MAX_TOKENS + self._thinking_budget()
        return REASONING_MAX_TOKENS if self.reasons else DEFAULT_MAX_TOKENS


def _renamed(parameters: Json) -> Json:
    """Rename the synonyms of `max_tokens`, so that a value under one name overrides the others."""
    return {"max_tokens" if key in _LIMIT_NAMES else key: it for key, it in parameters.items()}


def _is_named(key: str, reason: str) -> bool:
    """Return whether a refusal mentions the parameter in any spelling, such as `topP`."""
    spelling = _SPELLINGS.get(key) or rf"\b{re.escape(key).replace('_', '.?')}\b"
    return bool(re.search(spelling, reason, re.I))
