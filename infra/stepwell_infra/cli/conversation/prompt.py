"""Reads from the terminal without blocking the event loop, which an in-process host shares."""

import sys
import termios

from prompt_toolkit import PromptSession
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output

from stepwell_infra.cli.signals import Interrupted


class Prompt:
    """A prompt with its own history. Ctrl-C raises Interrupted, and Ctrl-D raises EOFError."""

    def __init__(self) -> None:
        self._session: PromptSession[str] = PromptSession(
            output=create_output(sys.stderr), interrupt_exception=Interrupted
        )

    async def ask(self, question: str, default: str = "") -> str:
        answer = await self._session.prompt_async(
            [("bold", question)], default=default, handle_sigint=False, set_exception_handler=False
        )
        return answer.strip()

    def forget_typing(self) -> None:
        """Discard typed-ahead input, so that it cannot answer a question that was not yet shown."""
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        clear_typeahead(self._session.input)
