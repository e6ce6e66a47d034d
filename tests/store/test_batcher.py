import asyncio

import pytest

from stepwell.store.batcher import Batcher


class Sender:
    """Holds each batch until `open` is set, and answers with each request's double."""

    def __init__(self):
        self.batches, self.open, self.cancelled = [], asyncio.Event(), 0
        self.batcher = Batcher(self._send)

    async def _send(self, requests):
        self.batches.append(list(requests))
        try:
            await self.open.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return [2 * request for request in requests]

    async def submit(self, *requests):
        waiters = [asyncio.create_task(self.batcher.submit(request)) for request in requests]
        for _ in range(5):
            await asyncio.sleep(0)
        return waiters


async def test_the_first_is_sent_at_once_and_the_rest_go_together():
    sender = Sender()
    waiters = await sender.submit(1) + await sender.submit(2) + await sender.submit(3, 4)
    assert sender.batches == [[1]]
    sender.open.set()
    assert await asyncio.gather(*waiters) == [2, 4, 6, 8]
    assert sender.batches == [[1], [2, 3, 4]]


async def test_a_failure_affects_only_its_batch():
    sender = Sender()
    doomed, later = await sender.submit(1, None), await sender.submit(3)
    sender.open.set()
    for waiter in doomed:
        with pytest.raises(TypeError):
            await waiter
    assert await later[0] == 6


async def test_cancelling_one_caller_leaves_the_others_waiting():
    sender = Sender()
    leaver, stayer = await sender.submit(1, 2)
    leaver.cancel()
    await asyncio.wait([leaver])
    sender.open.set()
    assert (await stayer, sender.cancelled) == (4, 0)


async def test_a_batch_ends_when_all_its_callers_are_cancelled():
    sender = Sender()
    waiters = await sender.submit(1) + await sender.submit(2)
    for waiter in waiters:
        waiter.cancel()
    await asyncio.wait(waiters)
    assert sender.cancelled == 1
    assert asyncio.all_tasks() == {asyncio.current_task()}
    sender.open.set()
    assert await sender.batcher.submit(3) == 6
    assert sender.batches == [[1], [3]]
