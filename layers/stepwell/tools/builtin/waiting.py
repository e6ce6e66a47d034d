"""The `ask_user` and `sleep` tools. The run is suspended while they wait, and uses no worker."""

from typing import Annotated

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.tools.invocation import Invocation
from stepwell.tools.python import tool
from stepwell.tools.spec import Pause, Sleep
from stepwell.tools.values import as_text

MAX_SLEEP_SECONDS = 30 * 24 * 3600


@tool(idempotent=True)
async def ask_user(
    question: str, call: Invocation, options: list[str] | None = None
) -> str | Pause:
    """Ask the user a question, and wait for the answer.

    Args:
        question: What to ask.
        options: The answers to choose from, if only these will do.
    """
    if not call.resumed:
        schema = {"enum": options} if options else {"type": "string", "minLength": 1}
        return Pause("question", {"message": question, "schema": schema})
    if call.resumed.status == "expired":
        raise ToolError("The user did not answer in time.")
    if call.resumed.status == "denied":
        raise ToolError(f"The user chose not to answer. {call.resumed.reason or ''}".strip())
    answer = as_text(call.resumed.answer)
    return _option_named(answer, options) if options else answer


def _option_named(answer: str, options: list[str]) -> str:
    """Return the option that a reply names. A typed reply may name none, and is then passed on."""
    if answer in options:
        return answer
    matches = [option for option in options if _plain(option) == _plain(answer)]
    if len(matches) != 1:
        raise ToolError(f"The user did not pick one of the options, but replied: {answer}")
    return matches[0]


def _plain(text: str) -> str:
    return text.strip().rstrip(".!").casefold()


@tool(idempotent=True)
async def sleep(
    seconds: Annotated[float, Field(gt=0, le=MAX_SLEEP_SECONDS)], call: Invocation
) -> str | Sleep:
    """Wait before going on, for up to 30 days."""
    return f"Slept for {seconds:g} seconds." if call.resumed else Sleep(seconds)
