import asyncio
import itertools
import os
import re
import signal
import time

import pytest

from stepwell import isolation
from tests.observe import eventually


def test_a_worker_is_reused_after_an_error_and_after_running_out_of_time():
    worker = isolation.call(eval, "__import__('os').getpid()", seconds=5)
    assert worker != os.getpid()
    with pytest.raises(ZeroDivisionError):
        isolation.call(divmod, 1, 0, seconds=5)
    with pytest.raises(isolation.LimitExceeded, match="processor time"):
        isolation.call(exec, "while True: pass", seconds=0.05)
    assert isolation.call(eval, "__import__('os').getpid()", seconds=5) == worker


def test_code_that_cannot_be_interrupted_is_killed():
    with pytest.raises(isolation.LimitExceeded, match="processor time"):
        isolation.call(sum, range(10**15), seconds=0.05)
    assert isolation.call(sum, range(4), seconds=5) == 6


def test_memory_is_limited(monkeypatch):
    monkeypatch.setattr(isolation, "MAX_MEMORY", 120_000_000)
    with pytest.raises(isolation.LimitExceeded, match="120 MB of memory"):
        isolation.call(eval, "len([b'x' * 10**6 for _ in range(1000)])", seconds=30)


def test_addresses_that_an_earlier_call_reserved_are_not_counted(monkeypatch):
    monkeypatch.setattr(isolation, "MAX_MEMORY", 200_000_000)
    reserve = "import builtins, mmap; builtins.reserved = mmap.mmap(-1, 150_000_000)"
    isolation.call(exec, reserve, seconds=5)
    assert isolation.call(eval, "len(reserved), len(b'x' * 10**8)", seconds=30) == (
        150_000_000,
        10**8,
    )


def test_waiting_is_not_counted():
    assert isolation.call(time.sleep, 0.2, seconds=0.05) is None


def test_a_worker_that_died_while_idle_is_replaced():
    worker = isolation.call(os.getpid, seconds=5)
    os.kill(worker, signal.SIGKILL)
    while isolation._idle[os.getpid.__module__][-1].is_alive:
        time.sleep(0.01)
    assert isolation.call(os.getpid, seconds=5) != worker


async def test_the_event_loop_goes_on_and_cancelling_ends_the_worker(tmp_path):
    mark = tmp_path / "pid"
    code = f"import os\nprint(os.getpid(), file=open({str(mark)!r}, 'w'))\nwhile True: pass"
    stuck = asyncio.create_task(isolation.run(exec, code, seconds=100))
    await eventually(lambda: mark.exists() and mark.read_text())
    assert await isolation.run(re.escape, ".", seconds=5) == r"\."
    stuck.cancel()
    with pytest.raises(asyncio.CancelledError):
        await stuck
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)


async def test_items_come_in_batches():
    batches = isolation.batches(itertools.chain, "abc", "de", size=2, seconds=5)
    assert ["".join(batch) async for batch in batches] == ["ab", "cd", "e"]
