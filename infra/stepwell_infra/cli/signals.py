"""Turns a signal into a cancellation of the command's task, so that it shuts down cleanly.

A host that is stopping waits for its running tools. A second signal cancels that wait.
"""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, NoReturn

_interruptible: list[asyncio.Timeout] = []


class Interrupted(Exception):
    """The user pressed Ctrl-C at a point where the command handles it instead of exiting."""


def run_command(work: Coroutine[Any, Any, int], *, stopped: int | None = None) -> NoReturn:
    """Run `work`, and exit with the code that it returns.

    After a signal, exit with `stopped` if it is given, and otherwise with 128 plus the signal.
    """
    received: list[int] = []
    with asyncio.Runner(loop_factory=_loop_factory()) as runner:
        loop = runner.get_loop()
        task = loop.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Leave SIGHUP ignored under nohup.
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:
                loop.add_signal_handler(number, _receive, number, task, received)
        try:
            code = loop.run_until_complete(task)
        except (asyncio.CancelledError, Exception):
            # If a signal interrupted a blocking call, its handler has not run yet. Let it run.
            loop.run_until_complete(asyncio.sleep(0.01))
            if not received:
                raise
            code = 128 + received[0] if stopped is None else stopped
    sys.exit(code)


@asynccontextmanager
async def interruptible() -> AsyncIterator[None]:
    """In this block, the first Ctrl-C raises Interrupted."""
    try:
        async with asyncio.timeout(None) as scope:
            _interruptible.append(scope)
            try:
                yield
            finally:
                _interruptible.pop()
    except TimeoutError:
        if scope.expired():
            raise Interrupted from None
        raise


def _receive(number: int, task: asyncio.Task[int], received: list[int]) -> None:
    if number == signal.SIGINT and _interruptible and _interruptible[-1].when() is None:
        _interruptible[-1].reschedule(0)
    elif number != signal.SIGHUP or not received:  # A terminal that closes may send SIGHUP twice.
        received.append(number)
        task.cancel()


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    try:
        import uvloop
    except ImportError:
        return None
    return uvloop.new_event_loop
