"""Thompson sampling over weighted trials. The same trials and seed give the same choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

# Beta priors for the strategy that suits the task, and for the others. A few ratings outweigh
# either prior.
_SUITED, _OTHER = (3.0, 1.0), (1.0, 1.5)
_UNRATED = 0.25  # The weight of an unrated success, relative to a rating or a failure.


@dataclass(frozen=True)
class Trial:
    """An earlier run of a strategy, as evidence of its quality and cost."""

    strategy: str
    weight: float  # How similar the run's task is to the current one, up to 1.
    score: float | None
    finished: bool  # The run neither failed nor was cut short.
    cost: float


@dataclass(frozen=True)
class Belief:
    """A Beta distribution over a strategy's quality, with the strategy's mean cost."""

    good: float
    bad: float
    cost: float
    runs: float  # The sum of the trials' weights.

    @property
    def quality(self) -> float:
        return self.good / (self.good + self.bad)


def believe(trials: Sequence[Trial], suited: bool) -> Belief:
    """Combine a strategy's trials into a belief.

    An unrated success is assumed to be as good as the rated runs, so it adds certainty without
    changing the estimate.
    """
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
    """Return each strategy's expected quality, less a penalty of up to `thrift` for its cost."""
    charges = _charges(beliefs, thrift)
    return {name: belief.quality - charges[name] for name, belief in beliefs.items()}


def draw(beliefs: Mapping[str, Belief], thrift: float, seed: float) -> str:
    """Sample a strategy, with a probability equal to its chance of being the best."""
    random, charges = Random(seed), _charges(beliefs, thrift)
    worth = {
        name: random.betavariate(it.good, it.bad) - charges[name] for name, it in beliefs.items()
    }
    return max(worth, key=worth.__getitem__)


def _charges(beliefs: Mapping[str, Belief], thrift: float) -> dict[str, float]:
    """Return each strategy's penalty for its cost.

    An untried strategy counts as free, or a cheap one might never be discovered.
    """
    dearest = max(it.cost for it in beliefs.values()) or 1
    return {name: thrift * it.cost / dearest for name, it in beliefs.items()}
