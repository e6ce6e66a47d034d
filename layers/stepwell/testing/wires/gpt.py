"""What OpenAI's models refuse, on both of its wires, and the form of its errors."""

import re
from collections.abc import Iterator

from stepwell.testing.turns import Fail
from stepwell.text import Json

_NAME = re.compile(r"gpt-(\d)(?:\.(\d+))?o?(?:-|$)")
_ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class Gpt:
    """A model as its name describes it. A name that is not OpenAI's has no rules."""

    def __init__(self, name: str, *, effort: str | None) -> None:
        match = _NAME.match(name)
        self.name = name
        self.effort = effort
        self.version = (int(match[1]), int(match[2] or 0)) if match else (0, 0)
        is_o_series = re.match(r"o[134](-|$)", name) is not None
        self.can_reason = is_o_series or (self.version >= (5, 0) and "-chat" not in name)
        self.is_responses_only = self.can_reason and bool(re.search(r"-(pro|codex)\b", name))

    @property
    def reasons(self) -> bool:
        """Whether the model reasons in this reply. GPT 5.1 to 5.4 do so only when asked."""
        if self.effort is None and (5, 1) <= self.version <= (5, 4):
            return self.is_responses_only
        return self.can_reason and self.effort != "none"

    def complaints(self, body: Json, *, effort_param: str) -> Iterator[Fail]:
        if self.effort and (0, 0) < self.version < (5, 0):
            yield unsupported(effort_param)
        if self.effort == "none" and self._must_reason:
            message = (
                f"Unsupported value: '{effort_param}' does not support 'none' with this model."
            )
            yield Fail(400, message=message, code="unsupported_value", param=effort_param)
        if self.reasons:
            defaults = {"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0}
            for name, default in defaults.items():
                if body.get(name) not in (None, default):
                    yield unsupported(name)

    @property
    def _must_reason(self) -> bool:
        always = re.match(r"gpt-6-astra|gpt-6\.1-sol|gpt-6\.2-|.*-pro\b", self.name)
        return self.can_reason and (self.version <= (5, 0) or always is not None)


def unsupported(param: str) -> Fail:
    message = f"Unsupported parameter: '{param}' is not supported with this model."
    return Fail(400, message=message, code="unsupported_parameter", param=param)


def error(failure: Fail) -> Json:
    return {
        "message": failure.message,
        "type": "server_error" if failure.status >= 500 else "invalid_request_error",
        "param": failure.param,
        "code": failure.code or _ERROR_CODES.get(failure.status),
    }
