import asyncio

import pytest

from stepwell.store.batcher import Batcher


class Road:
    """Holds each trip until `open` is set, and answers with each request's double."""

    def __init__(self):
        self.trips, self.open, self.called_off = [], asyncio.Event(), 0
        self.batcher = Batcher(self._send)

    async def _send(self, requests):
        self.trips.append(list(requests))
        try:
            await self.open.wait()
        except asyncio.CancelledError:
            self.called_off += 1
            raise
        return [2 * request for request in requests]

    async def board(self, *requests):
        riders = [asyncio.create_task(self.batcher.take(request)) for request in requests]
        for _ in range(5):
            await asyncio.sleep(0)
        return riders


async def test_the_first_leaves_at_once_and_the_rest_go_together():
    road = Road()
    riders = await road.board(1) + await road.board(2) + await road.board(3, 4)
    assert road.trips == [[1]]
    road.open.set()
    assert await asyncio.gather(*riders) == [2, 4, 6, 8]
    assert road.trips == [[1], [2, 3, 4]]


async def test_a_failure_is_that_trips_alone():
    road = Road()
    doomed, later = await road.board(1, None), await road.board(3)
    road.open.set()
    for rider in doomed:
        with pytest.raises(TypeError):
            await rider
    assert await later[0] == 6


async def test_one_who_leaves_takes_nobody_along():
    road = Road()
    leaver, stayer = await road.board(1, 2)
    leaver.cancel()
    await asyncio.wait([leaver])
    road.open.set()
    assert (await stayer, road.called_off) == (4, 0)


async def test_a_trip_that_everyone_has_left_is_over_when_they_are():
    road = Road()
    riders = await road.board(1) + await road.board(2)
    for rider in riders:
        rider.cancel()
    await asyncio.wait(riders)
    assert road.called_off == 1
    assert asyncio.all_tasks() == {asyncio.current_task()}
    road.open.set()
    assert await road.batcher.take(3) == 6
    assert road.trips == [[1], [3]]
