"""Thompson sampling over weighted trials. The same trials and seed give the same choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

_SUITED, _OTHER = (3.0, 1.0), (1.0, 1.5)  # Beta priors: a few ratings outweigh either.
_UNRATED = 0.25  # What a success that nobody rated counts for, against a rating or a failure.


@dataclass(frozen=True)
class Trial:
    strategy: str
    weight: float  # How like the task at hand its own was, up to 1.
    score: float | None
    finished: bool  # It neither failed nor was cut short.
    cost: float


@dataclass(frozen=True)
class Belief:
    good: float
    bad: float
    cost: float
    runs: float  # By weight.

    @property
    def quality(self) -> float:
        return self.good / (self.good + self.bad)


def believe(trials: Sequence[Trial], suited: bool) -> Belief:
    """An unrated success is taken to be as good as the rated: it adds certainty, not merit."""
    good, bad = _SUITED if suited else _OTHER
    good += sum(it.weight * it.score for it in trials if it.score is not None)
    bad += sum(it.weight * (1 - it.score) for it in trials if it.score is not None)
    unrated = [it for it in trials if it.score is None]
    surer = 1 + _UNRATED * sum(it.weight for it in unrated if it.finished) / (good + bad)
    failures = sum(it.weight for it in unrated if not it.finished)
    runs = sum(it.weight for it in trials)
    cost = sum(it.weight * it.cost for it in trials) / runs if runs else 0
    return Belief(good * surer, bad * surer + failures, cost, runs)


def expected(beliefs: Mapping[str, Belief], thrift: float) -> dict[str, float]:
    """Each one's worth: its quality, less up to `thrift` for its cost."""
    charges = _charges(beliefs, thrift)
    return {name: belief.quality - charges[name] for name, belief in beliefs.items()}


def draw(beliefs: Mapping[str, Belief], thrift: float, seed: float) -> str:
    """Each is drawn as often as it is likely to be worth the most."""
    random, charges = Random(seed), _charges(beliefs, thrift)
    worth = {
        name: random.betavariate(it.good, it.bad) - charges[name] for name, it in beliefs.items()
    }
    return max(worth, key=worth.__getitem__)


def _charges(beliefs: Mapping[str, Belief], thrift: float) -> dict[str, float]:
    """One that has not been tried is taken to be free, or a cheap one might never be found."""
    dearest = max(it.cost for it in beliefs.values()) or 1
    return {name: thrift * it.cost / dearest for name, it in beliefs.items()}
