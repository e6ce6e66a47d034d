"""Embeddings for any function. `step` does the work, so this module imports nothing heavy.

A batch is one attempt, which keeps every vector that came back. Background jobs store those and
try the rest later. A caller that needs every vector at once waits, through `embed_with_retries`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from stepwell.errors import ModelError, RunError, Unavailable
from stepwell.host import ModelAccess
from stepwell.models.failures import TRANSIENT, Cause
from stepwell.models.metering import metered
from stepwell.models.prices import terms
from stepwell.project.config import Model
from stepwell.retries import backoff

BATCH = 64  # Texts in one attempt. Cohere takes at most 96 in a request.
RETRY_SECONDS = 90  # No retry starts later than this. It outlasts a quota that is per minute.
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 3  # Short, so that a search gets its share of a quota that indexing uses too.
REFUSALS = {Cause.REJECTED, Cause.OVERFLOW}
_FAILURES_BEFORE_REFUSAL = 4
_FRAMING_TOKENS = 4  # A model may put a few tokens of its own around each text.

Vector = list[float]
Embed = Callable[[Model, Sequence[str], ModelAccess], Awaitable[list[Vector]]]


@dataclass
class Embedded:
    """The outcome of embedding some texts. It passes between functions as JSON.

    `refused` and `failed` hold the positions of texts that got no vector while the model did embed
    another text. A refused text will never get one, and a failed text may.
    """

    vectors: list[Vector | None]
    refused: list[int] = field(default_factory=list)
    failed: list[int] = field(default_factory=list)
    error: str = ""  # Why some text has no vector. It is empty if time alone ran out.
    code: str = ""
    retry_after: float = 0
    tokens: int = 0  # What the answered requests used, which is estimated if it was not reported.

    @property
    def is_transient(self) -> bool:
        return self.code in TRANSIENT or self.code == Unavailable.code

    def settled(self, failures: int = 0) -> dict[int, Vector | None]:
        """The vectors to store, by position. None marks a text that is not to be sent again.

        `failures` counts the caller's earlier attempts in a row that stored nothing. After several,
        a text that still fails on a working model counts as refused.
        """
        found = {position: vector for position, vector in enumerate(self.vectors) if vector}
        is_hopeless = not found and failures >= _FAILURES_BEFORE_REFUSAL
        given_up = self.refused + self.failed if is_hopeless else self.refused
        return {**dict.fromkeys(given_up), **found}

    def needs_retry(self, settled: Mapping[int, Vector | None]) -> bool:
        """Whether the caller should wait before it sends the texts that are not `settled`."""
        only_refusals = bool(self.refused) and self.code in REFUSALS
        return bool(self.error) and not only_refusals and len(settled) < len(self.vectors)


class EmbeddingError(ModelError):
    """Some text got no vector. `embedded` holds the vectors that did come back."""

    def __init__(self, embedded: Embedded) -> None:
        super().__init__(embedded.error, code=embedded.code)
        self.embedded = embedded


EmbedBatch = Callable[[Model, Sequence[str], ModelAccess], Awaitable[Embedded]]


async def embed_and_charge(
    attempt: EmbedBatch, model: Model, texts: Sequence[str], host: ModelAccess
) -> Embedded:
    """Make one attempt at a batch, and charge the current payer. A limit may refuse the batch."""
    most = sum(len(text.encode(errors="replace")) + _FRAMING_TOKENS for text in texts)
    price = terms(model).price(input_tokens=0)
    rate = price.input / 1e6 if price else None
    try:
        async with metered(
            model.name, most_units=most, usd_per_unit=rate, is_optional=True
        ) as cost:
            batch = await attempt(model, texts, host)
            cost.usd = batch.tokens * (rate or 0)
            return batch
    except RunError as refusal:
        return Embedded([None] * len(texts), error=refusal.message, code=refusal.code)


async def embed_batch_in_step(model: Model, texts: Sequence[str], host: ModelAccess) -> Embedded:
    """Have the `step` function run `embeddings.embed_batch`. Any function may call this."""
    return await embed_and_charge(_ask_step, model, texts, host)


async def _ask_step(model: Model, texts: Sequence[str], host: ModelAccess) -> Embedded:
    settings = model.model_dump(mode="json", exclude_defaults=True)
    try:
        return Embedded(**await host.embed(settings, texts))
    except Unavailable as error:
        return Embedded([None] * len(texts), error=error.message, code=error.code)


async def embed_in_step(model: Model, texts: Sequence[str], host: ModelAccess) -> list[Vector]:
    """Do as `embeddings.embed` does, with each attempt made by the `step` function."""
    return await embed_with_retries(embed_batch_in_step, model=model, texts=texts, host=host)


async def embed_with_retries(
    attempt: EmbedBatch, model: Model, texts: Sequence[str], host: ModelAccess
) -> list[Vector]:
    """Return a vector for each text, or raise EmbeddingError. A retry sends only the rest."""
    outcome = Embedded([None] * len(texts))
    retries = _Retries(retries=model.retries, deadline=time.monotonic() + RETRY_SECONDS)
    waiting = list(range(len(texts)))
    while waiting:
        sent = waiting[:BATCH]
        batch = await attempt(model, [texts[position] for position in sent], host)
        for position, vector in zip(sent, batch.vectors, strict=True):
            outcome.vectors[position] = vector
        outcome.refused += [sent[position] for position in batch.refused]
        if batch.error:
            outcome.error, outcome.code = batch.error, batch.code
        waiting = [it for it in waiting if not outcome.vectors[it] and it not in outcome.refused]
        if batch.needs_retry(batch.settled()) and not await retries.wait(batch):
            break
    if not all(outcome.vectors):
        raise EmbeddingError(outcome)
    return cast(list[Vector], outcome.vectors)


@dataclass
class _Retries:
    retries: int
    deadline: float
    waits: int = 0

    async def wait(self, batch: Embedded) -> bool:
        """Sleep until the next attempt, or return False if there is to be none.

        Throttling uses up no retries, since the model works and its quota will come back.
        """
        if batch.code != Cause.RATE_LIMITED:
            self.retries -= 1
        pause = backoff(self.waits, first=FIRST_BACKOFF, longest=LONGEST_BACKOFF)
        delay = max(batch.retry_after, pause)
        if not batch.is_transient or self.retries < 0 or time.monotonic() + delay > self.deadline:
            return False
        self.waits += 1
        await asyncio.sleep(delay)
        return True
