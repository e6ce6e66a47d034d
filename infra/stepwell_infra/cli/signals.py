"""A signal cancels the command's one task, so whatever it has started is stopped in order.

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
    """Ctrl-C, at a point where the command has something better to do than to stop."""


def run_command(work: Coroutine[Any, Any, int], *, stopped: int | None = None) -> NoReturn:
    """Exit with `work`'s code or, after a signal, with `stopped` or the shell's code for it."""
    received: list[int] = []
    with asyncio.Runner(loop_factory=_loop_factory()) as runner:
        loop = runner.get_loop()
        task = loop.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
                loop.add_signal_handler(number, _receive, number, task, received)
        try:
            code = loop.run_until_complete(task)
        except (asyncio.CancelledError, Exception):
            loop.run_until_complete(asyncio.sleep(0.01))  # A signal that broke a blocking call.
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
    elif number != signal.SIGHUP or not received:  # A terminal that closes may send two.
        received.append(number)
        task.cancel()


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    try:
        import uvloop
    except ImportError:
        return None
    return uvloop.new_event_loop
