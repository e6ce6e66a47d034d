"""Pauses a call whose user must log in, and repeats the call unchanged after the login."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace

from stepwell.errors import LoginNeeded, StepwellError, ToolError, Unavailable
from stepwell.tools.auth.attempts import Login
from stepwell.tools.invocation import Invocation, Resumption
from stepwell.tools.spec import Outcome, Pause

KIND = "authorization"
# This key marks a login's pause. Its value is the adapter's own earlier resumption, if any.
_MARK = "stepwell.login"


async def pausing_for_login(
    adapter: Callable[[Invocation], Awaitable[Outcome]], call: Invocation
) -> Outcome:
    call = _as_before_login(call)
    try:
        return await adapter(call)
    except LoginNeeded as need:
        login = await _begin(need)
    message = f"Log in to {login.source} to go on."
    details = {"message": message, "source": login.source, "url": login.url}
    return Pause(KIND, details, {_MARK: call.resumed and asdict(call.resumed)})


def _as_before_login(call: Invocation) -> Invocation:
    """Restore the call as it was before a login paused it, or raise if the user did not log in."""
    resumed = call.resumed
    if not (resumed and isinstance(resumed.state, dict) and _MARK in resumed.state):
        return call
    if resumed.status != "approved":
        why = f" Reason: {resumed.reason}" if resumed.reason else ""
        raise ToolError(f"The user did not log in, so this call was not made.{why}")
    earlier = resumed.state[_MARK]
    return replace(call, resumed=earlier and Resumption(**earlier))


async def _begin(need: LoginNeeded) -> Login:
    try:
        login: Login = await need.begin()
    except Unavailable:
        raise
    except StepwellError as error:
        raise ToolError(error.message) from None
    return login
