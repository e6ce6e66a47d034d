"""Many streams at once. A token's delay runs from the model's socket to the client's."""

import asyncio
import json
import re
import time
from statistics import median, quantiles

import aiohttp  # httpx would take CPU from what is being measured.
import uvloop

from tests.benchmarks.speed.rig import AGENTS, HEADERS
from tests.benchmarks.speed.table import AtMost, Row, Under

# One core cannot parse many more than 20 through litellm.
_STREAMS = {"ours": 200, "bedrock": 200, "litellm": 20}
_RAMP_SECONDS = 4  # The streams start evenly over this long.
_DELTA = re.compile(rb"^event: text\.delta\ndata: (.*)$", re.MULTILINE)


class Stream:
    def __init__(self):
        self._reads = []  # Parsed afterwards, which also spares CPU.

    async def follow(self, http, body, after):
        await asyncio.sleep(after)
        async with http.post("/v1/runs", json=body, raise_for_status=True) as response:
            async for data in response.content.iter_any():
                self._reads.append((time.monotonic(), data))

    def tokens(self):
        """Each one's number, when it was sent, and when it came."""
        rest = b""
        for came, data in self._reads:
            whole, _, rest = (rest + data).rpartition(b"\n\n")
            for token in "".join(json.loads(it)["text"] for it in _DELTA.findall(whole)).split():
                number, sent = token.split("@")
                yield int(number), float(sent), came


def measure(rig):
    tokens, ramp = (30, 0.1) if rig.small else (600, _RAMP_SECONDS)
    sides = {}
    for column, agent in AGENTS.items():
        with rig.stepwell() as served:
            served.run(0, agent)
            count = 5 if rig.small else _STREAMS[column]
            body = {"input": f"@rounds 0 @paced {tokens}", "agent": agent, "stream": True}
            streams = uvloop.run(_follow_all(str(served.http.base_url), body, count, ramp))
        sides[column] = figures([list(stream.tokens()) for stream in streams], tokens)
    targets = {
        "Streams at once": None,
        "Streams with a token lost, repeated or out of order": AtMost(0),
        "Added delay, median, ms": None,
        "Added delay, 95th percentile, ms": Under(150, "ms"),
        "The same, while no stream starts or ends, ms": None,
    }
    return [
        Row(name, **{column: side[n] for column, side in sides.items()}, target=target)
        for n, (name, target) in enumerate(targets.items())
    ]


def figures(streams, length):
    spans = [(stream[0][1], stream[-1][1]) for stream in streams if stream]
    at_once = max(sum(first <= moment <= last for first, last in spans) for moment, _ in spans)
    broken = sum([number for number, _, _ in it] != list(range(length)) for it in streams)
    tokens = [(sent, 1e3 * (came - sent)) for it in streams for _, sent, came in it]
    all_begun, one_over = max(first for first, _ in spans), min(last for _, last in spans)
    delays = [ms for _, ms in tokens]
    steady = [ms for sent, ms in tokens if all_begun <= sent <= one_over]
    return at_once, broken, median(delays), _p95(delays), _p95(steady)


def _p95(values):
    return quantiles(values, n=20)[-1] if len(values) > 1 else None


async def _follow_all(url, body, count, ramp):
    streams, unlimited = [Stream() for _ in range(count)], aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(url, connector=unlimited, headers=HEADERS) as http:
        following = (it.follow(http, body, ramp * n / count) for n, it in enumerate(streams))
        await asyncio.gather(*following)
    return streams
