"""Runs a function in a worker process, under limits on processor time and memory.

This is for parsers and validators whose cost is decided by their input. A thread can't be stopped,
and shares its memory and the interpreter's lock with every run. The limits count processor time
rather than elapsed time, so a busy machine refuses nothing that an idle one accepts.

A worker is a plain subprocess on two pipes, since Lambda lacks the semaphores that
`multiprocessing` needs. It runs Stepwell's own code, and is not a security boundary.
"""

import atexit
import math
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Semaphore
    from concurrent.futures import Executor

T = TypeVar("T")

MAX_MEMORY = 400_000_000  # With its parent, a worker fits in a function of 512 MB.
MAX_BUSY_WORKERS = 4  # Further asynchronous calls wait their turn.
_MAX_IDLE_WORKERS = 2  # This many are kept for each module, with its libraries imported.
_REUSABLE_MEMORY = 100_000_000  # A worker that has grown past this is not kept.
_TICK_SECONDS = 0.02
# openpyxl imports numpy where it is installed, and numpy reserves memory for a thread on each core.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


class LimitExceeded(Exception):
    """The work passed a limit. The message reads like "more than 400 MB of memory"."""


def call(function: Callable[..., T], *args: Any, seconds: float) -> T:
    """Return `function(*args)` or raise what it raised. The arguments and result are pickled."""
    with _borrow(function) as worker:
        result: T = worker.call(function, args, seconds)
        return result


async def run(function: Callable[..., T], *args: Any, seconds: float) -> T:
    """Work like `call`, without blocking the event loop. Cancellation kills the worker."""
    import asyncio  # Workers import this module too, and start faster without it.

    async with _slots(asyncio.get_running_loop()):
        with _borrow(function) as worker:
            result: T = await worker.run(function, args, seconds)
            return result


async def batches(
    function: Callable[..., Iterator[T]], *args: Any, size: int, seconds: float
) -> AsyncGenerator[list[T]]:
    """Yield the items of `function(*args)`, `size` at a time. Each batch may take `seconds`."""
    with _borrow(function) as worker:
        await worker.run(_start_iterating, (function, args), seconds)
        while batch := await worker.run(_next_batch, (size,), seconds):
            yield batch


class _Worker:
    def __init__(self) -> None:
        self.is_reusable = True
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent. The worker ends with its pipe.
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], seconds: float) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        request = pickle.dumps((function, args, seconds, MAX_MEMORY))
        self.is_reusable = False
        try:
            requests.write(request)
            requests.flush()
            result, error, self.is_reusable = pickle.load(replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise self._cause_of_death(seconds) from None
        if error:
            raise error
        return result

    async def run(self, function: Callable[..., Any], args: tuple[Any, ...], seconds: float) -> Any:
        import asyncio

        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_threads(), self.call, function, args, seconds)

    def stop(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # Closes the pipes and reaps the process.
            pass

    def _cause_of_death(self, seconds: float) -> Exception:
        status = self._process.wait()
        if status == -signal.SIGXCPU:
            return _out_of_time(seconds)
        # The kernel kills a process when memory runs out, and C code may crash without it.
        if status in (-signal.SIGKILL, -signal.SIGSEGV, -signal.SIGABRT):
            return _out_of_memory(MAX_MEMORY)
        return ChildProcessError(f"A worker process ended with status {status}.")


_idle: defaultdict[str, list[_Worker]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle.clear)


@contextmanager
def _borrow(function: Callable[..., Any]) -> Iterator[_Worker]:
    idle = _idle[function.__module__]
    worker = _take(idle)
    try:
        yield worker
    except BaseException as error:
        if not isinstance(error, Exception):  # The caller has gone, and the work may be unfinished.
            worker.stop()
        raise
    finally:
        if worker.is_reusable and worker.is_alive and len(idle) < _MAX_IDLE_WORKERS:
            idle.append(worker)
        else:
            worker.stop()


def _take(idle: list[_Worker]) -> _Worker:
    while True:
        try:
            worker = idle.pop()
        except IndexError:
            return _Worker()
        if worker.is_alive:
            return worker
        worker.stop()


@lru_cache(maxsize=8)
def _slots(loop: "AbstractEventLoop") -> "Semaphore":
    """Return the semaphore that stops a call from starting a process before a thread is free."""
    from asyncio import Semaphore

    return Semaphore(MAX_BUSY_WORKERS)


@cache
def _threads() -> "Executor":
    """Return a separate thread pool, so that slow documents cannot use up the event loop's."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_BUSY_WORKERS, thread_name_prefix="isolation")


@atexit.register
def _stop_idle_workers() -> None:
    for workers in _idle.values():
        while workers:
            workers.pop().stop()


def _out_of_time(seconds: float) -> LimitExceeded:
    return LimitExceeded(f"more than {seconds:.3g} s of processor time")


def _out_of_memory(limit: int) -> LimitExceeded:
    return LimitExceeded(f"more than {limit // 1_000_000} MB of memory")


# The rest of this module runs in the worker.


class _OutOfTime(BaseException):
    """This is not an `Exception`, since parsers catch those to skip damaged input."""


class _OutOfMemory(BaseException):
    pass


_items: Iterator[Any] = iter(())


def serve() -> None:
    """Answer the parent's requests until it closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    _set_limit(resource.RLIMIT_CORE, 0)
    with suppress(EOFError, BrokenPipeError), replies:
        while True:
            replies.write(_answer(*pickle.load(sys.stdin.buffer)))
            replies.flush()


def _answer(
    function: Callable[..., Any], args: tuple[Any, ...], seconds: float, memory: int
) -> bytes:
    try:
        with _limits(seconds, memory):
            return pickle.dumps((function(*args), None, _peak_memory() < _REUSABLE_MEMORY))
    except _OutOfTime:
        error: Exception = _out_of_time(seconds)
    except (MemoryError, _OutOfMemory):
        error = _out_of_memory(memory)
    except Exception as raised:
        error = raised.with_traceback(None)
    return pickle.dumps((None, error, _peak_memory() < _REUSABLE_MEMORY))


@contextmanager
def _limits(seconds: float, memory: int) -> Iterator[None]:
    """A timer interrupts Python code and regular expressions. The kernel stops other C code."""
    deadline = time.process_time() + seconds
    unlimited = resource.getrlimit(resource.RLIMIT_AS)

    def check(*_: object) -> None:
        if time.process_time() > deadline:
            raise _OutOfTime
        if sys.platform == "darwin" and _peak_memory() > memory:
            raise _OutOfMemory

    if sys.platform != "darwin":  # macOS does not enforce this limit.
        # Libraries that earlier calls loaded may have reserved addresses that use no memory.
        reserved = _memory_status("VmSize") - _memory_status("VmRSS")
        _set_limit(resource.RLIMIT_AS, memory + reserved)
    _set_limit(resource.RLIMIT_CPU, math.ceil(deadline) + 1)
    signal.signal(signal.SIGPROF, check)
    signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, unlimited)  # The next request needs room.


def _set_limit(kind: int, value: int) -> None:
    _, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (value if hard == resource.RLIM_INFINITY else min(value, hard), hard))


def _peak_memory() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, `ru_maxrss` starts at the parent's peak, so it would overstate this process's.
    return _memory_status("VmHWM")


def _memory_status(field: str) -> int:
    status = Path("/proc/self/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in status if line.startswith(f"{field}:"))


def _start_iterating(function: Callable[..., Iterator[Any]], args: tuple[Any, ...]) -> None:
    global _items
    _items = function(*args)


def _next_batch(size: int) -> list[Any]:
    return list(islice(_items, size))
