"""Speed and recall of memory search: python -m tests.benchmarks.recall [MEMORIES [USERS]]

The memories are synthetic. The nth largest user has 1/n of the largest's. All users draw on the
same 300 topics, in 20 fields, so that a user's nearest vectors lie among other users'. A vector is
a sum of a direction that all share, its field's, its topic's, a point in its topic's own 24
dimensions, and noise. A text is 6 to 16 made-up words, half from its topic's 40 and half from
20,000 by Zipf's law; a tenth have an order number. A query is made in the same way, and is shorter.

Rows are copied in and the graph is built once, for speed. Every search is the product's own.
"""

import asyncio
import os
import sys
import time
from itertools import islice, product

import numpy as np

from stepwell.memory.search.graphs import EXACT
from stepwell.memory.search.passages import Embedding, digest
from stepwell.memory.search.query import search
from stepwell.memory.search.terms import terms_of
from stepwell.project.config import Model
from stepwell.settings import Settings
from stepwell.store.database import Database
from stepwell.testing.database import fresh_database

DIMENSIONS, FIELDS, TOPICS, FACETS, VOCABULARY = 384, 20, 300, 24, 20_000
TIMED, JUDGED = 500, 100
TENANT, MODEL = "default", Model(name="openai/synthetic")

random = np.random.default_rng(0)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def directions(*shape):
    return unit(random.standard_normal((*shape, DIMENSIONS), np.float32))


def zipf(count):
    shares = 1 / np.arange(1, count + 1)
    return shares / shares.sum()


class World:
    def __init__(self):
        syllables = [a + b for a, b in product("bdfgklmnprtvz", "aiou")]
        self.words = ["".join(it) for it in islice(product(syllables, repeat=3), VOCABULARY)]
        self.jargon = random.integers(VOCABULARY, size=(TOPICS, 40))
        fields = directions(FIELDS)[np.arange(TOPICS) % FIELDS]
        self.centres = 0.3 * directions() + 0.4 * fields + 0.5 * directions(TOPICS)
        self.facets = directions(TOPICS, FACETS)

    def draw(self, count, shortest, longest):
        topics = random.choice(TOPICS, count, p=zipf(TOPICS))
        vectors = self.centres[topics] + 0.45 * directions(count)
        for topic in range(TOPICS):
            rows = np.flatnonzero(topics == topic)
            spread = unit(random.standard_normal((len(rows), FACETS))) @ self.facets[topic]
            vectors[rows] += 0.55 * spread
        return self.texts(topics, shortest, longest), unit(vectors)

    def texts(self, topics, shortest, longest):
        shape = len(topics), longest
        topical = self.jargon[topics[:, None], random.choice(40, shape, p=zipf(40))]
        general = random.choice(VOCABULARY, shape, p=zipf(VOCABULARY))
        chosen = np.where(random.random(shape) < 0.5, topical, general).tolist()
        lengths = random.integers(shortest, longest + 1, len(topics))
        orders = random.integers(1000, 100_000, len(topics))
        return [
            " ".join(self.words[it] for it in row[:length]) + f" A-{order}" * int(order % 10 == 0)
            for row, length, order in zip(chosen, lengths, orders, strict=True)
        ]


async def load(database, owners, texts, vectors):
    """Users' rows are interleaved, as they are when they come over time."""
    large, model = (np.bincount(owners) > EXACT).tolist(), digest(MODEL)
    header, halves = np.array([DIMENSIONS, 0], ">i2").tobytes(), vectors.astype(">f2")
    async with await database.as_owner() as owner, owner.cursor() as cursor:
        await cursor.execute("SET search_path = stepwell, public; SET maintenance_work_mem = '1GB'")
        gin = "SELECT indexname, indexdef FROM pg_indexes WHERE indexdef LIKE '%term_keys%'"
        index = await (await cursor.execute(gin)).fetchone()
        await cursor.execute(f"DROP INDEX {index['indexname']}")
        async with cursor.copy("COPY passages (id, tenant, shelf, text, terms) FROM STDIN") as copy:
            for id, (user, text) in enumerate(zip(owners, texts, strict=True)):
                await copy.write_row((id, TENANT, f"user/{user}", text, terms_of(text)))
        async with cursor.copy("COPY passage_vectors FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int8", "text", "text", "text", "bool", "bytea"])
            for id, user in enumerate(owners):
                vector = header + halves[id].tobytes()
                await copy.write_row((id, TENANT, f"user/{user}", model, large[user], vector))
        await cursor.execute(index["indexdef"])
        await cursor.execute("SELECT make_graph(%s, %s)", [model, DIMENSIONS])
        await cursor.execute("VACUUM ANALYZE")
        await cursor.execute("CHECKPOINT")


async def speed(scope, world, label, users):
    took = []
    for user, text, vector in zip(users, *world.draw(len(users), 3, 10), strict=True):
        embedding, start = Embedding(MODEL, vector.tolist()), time.perf_counter()
        await search(scope, [f"user/{user}", "agent/helper", "tenant"], text, embedding, 10)
        took.append(1000 * (time.perf_counter() - start))
    median, p95 = np.percentile(took, [50, 95])
    print(f"{label}: median {median:.1f} ms, p95 {p95:.1f}, load {os.getloadavg()[0]:.1f}")


async def recall(scope, world, label, user, owners, vectors):
    """By meaning alone, against every one of the user's vectors at full precision."""
    ids, shares = np.flatnonzero(owners == user), []
    theirs = vectors[ids]
    for query in world.draw(JUDGED, 3, 10)[1]:
        exact = set(ids[np.argsort(theirs @ query)[-10:]])
        hits = await search(scope, [f"user/{user}"], "", Embedding(MODEL, query.tolist()), 10)
        shares.append(len(exact & {hit.id for hit in hits}) / len(exact))
    way = "graph" if len(ids) > EXACT else "exact"
    print(f"{label} ({len(ids)} memories, {way}): recall@10 {np.mean(shares):.3f}")


async def measure(scope, world, owners, vectors):
    sizes = np.bincount(owners)
    await speed(scope, world, "Warming up", random.choice(owners, 100))
    await speed(scope, world, "Any user", random.integers(len(sizes), size=TIMED))
    await speed(scope, world, "Users in proportion to size", random.choice(owners, TIMED))
    notable = {
        "The smallest user": len(sizes) - 1,
        "The largest that is searched exactly": np.argmax(sizes <= EXACT),
        "The smallest in the graph": max(0, np.argmax(sizes <= EXACT) - 1),
        "The largest user": 0,
    }
    for label, user in notable.items():
        await recall(scope, world, label, user, owners, vectors)
        await speed(scope, world, "  With words too", [user] * JUDGED)


async def main(memories=200_000, users=1000):
    world, start = World(), time.monotonic()
    bounds = np.round(np.cumsum(zipf(users)) * memories)
    owners = random.permutation(np.searchsorted(bounds, np.arange(memories), side="right"))
    texts, vectors = world.draw(memories, 6, 16)
    async with fresh_database() as url:

        async def located():
            return url

        database = Database(located, Settings())
        await load(database, owners.tolist(), texts, vectors)
        print(f"{memories} memories of {users} users, loaded in {time.monotonic() - start:.0f} s")
        await measure(database.tenant(TENANT), world, owners, vectors)
        await database.close()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
