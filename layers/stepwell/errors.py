"""Stepwell's errors, sorted by who must act. A message names the cause and the fix."""

from collections.abc import Awaitable, Callable, Iterable
from difflib import get_close_matches
from typing import Any

from stepwell.redaction import redact


class StepwellError(Exception):
    """Safe to show to a user. `code` is stable, for programs."""

    code = "internal_error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        self.message = redact(str(message))
        super().__init__(self.message)
        self.code = code or self.code


class ProjectError(StepwellError):
    """The project's author must mend a file or a setting."""

    code = "invalid_project"


class RequestError(StepwellError):
    """The caller must change the request."""

    code = "invalid_request"
    status = 422


class Unauthorized(RequestError):
    code = "unauthorized"
    status = 401


class Forbidden(RequestError):
    code = "forbidden"
    status = 403


class NotFound(RequestError):
    code = "not_found"
    status = 404


class Conflict(RequestError):
    code = "conflict"
    status = 409


class TooManyRequests(RequestError):
    code = "rate_limited"
    status = 429

    def __init__(self, message: str, *, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RunError(StepwellError):
    """Ends the run, unless its strategy catches it."""

    code = "run_failed"


class ModelError(RunError):
    """No model gave a reply, after every retry and fallback."""

    code = "model_error"


class Outage(ModelError):
    """A model was too busy or down, so the same call may succeed later."""

    def __init__(
        self,
        message: str,
        *,
        code: str,
        retry_after: float,
        is_throttling: bool,
        outage_seconds: float | None,
    ) -> None:
        super().__init__(message, code=code)
        self.retry_after = retry_after
        self.is_throttling = is_throttling
        self.outage_seconds = outage_seconds  # The model's setting.


class LimitExceeded(RunError):
    """The run has used up its steps, seconds or dollars."""

    code = "limit_exceeded"


class ToolError(StepwellError):
    """Raise it in a tool to tell the model what went wrong, in your own words."""

    code = "tool_error"


class Unavailable(StepwellError):
    """Nobody is at fault: try again."""

    code = "unavailable"


class LoginNeeded(Exception):
    """A tool's request was refused for want of its user's login. An adapter lets this pass."""

    def __init__(self, begin: Callable[[], Awaitable[Any]]) -> None:
        super().__init__("it needs the user's login")
        self.begin = begin


def nearest(name: str, names: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    known = sorted(names)
    if close := get_close_matches(name, known, n=1):
        return f"Did you mean {close[0]!r}?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:20])}{', …' if len(known) > 20 else ''}."
