import random
from collections import Counter

import pytest

from stepwell.service.learning.bandit import Trial
from stepwell.service.learning.choice import decide, kind_of
from tests.strategies.cases import auto
from tests.strategies.driver import drive

CANDIDATES = ["react", "chain_of_thought", "self_consistency"]
SUM, CHAT = "What is 17 * 23?", "Hello there"


def simulate(chances, seed, costs=(1, 1, 1), rated=True, rounds=150):
    """For each task, its last 50 choices. The other tasks' runs count as faintly alike."""
    world, past, choices = random.Random(seed), [], {task: [] for task in chances}
    for task in [*chances] * rounds:
        trials = [Trial(name, 1 if was == task else 0.02, *how) for was, name, *how in past[-160:]]
        name = decide(task, CANDIDATES, trials, 0.1, world.random())["strategy"]
        index = CANDIDATES.index(name)
        good = world.random() < chances[task][index]
        past.append((task, name, float(good) if rated else None, rated or good, costs[index]))
        choices[task].append(name)
    return {task: Counter(names[-50:]) for task, names in choices.items()}


@pytest.mark.parametrize("seed", range(5))
def test_it_converges_on_the_best_for_each_kind_against_its_first_guess(seed):
    last = simulate({SUM: (0.3, 0.4, 0.9), CHAT: (0.4, 0.9, 0.4)}, seed)
    assert last[SUM]["self_consistency"] >= 40
    assert last[CHAT]["chain_of_thought"] >= 40


def test_of_equals_it_takes_the_cheapest():
    assert simulate({SUM: (1, 1, 1)}, 0, costs=(1, 10, 10))[SUM]["react"] >= 40


def test_with_no_feedback_it_follows_its_analysis_unless_that_fails():
    assert simulate({SUM: (1, 1, 1)}, 0, rated=False)[SUM]["chain_of_thought"] >= 40
    assert simulate({SUM: (1, 0.2, 1)}, 0, rated=False)[SUM]["chain_of_thought"] <= 5


@pytest.mark.parametrize("calls", ["agents", "handoffs"])
def test_an_agent_with_colleagues_gets_no_strategy_that_cannot_reach_them(calls):
    agent = {"tools": [], calls: ["writer"]}
    seen = drive("auto", SUM, auto.CASE.respond, agent=agent, lookups=auto.CASE.lookups)
    [chosen] = seen.emitted("strategy.chosen")
    assert list(chosen["candidates"]) == ["react", "least_to_most", "self_ask"]


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("Tom has 3 apples and eats 1. How many are left?", "calculation"),
        ("Where is order A-1001 of 2030-01-31?", "general"),
        ("First find the author, then her birthplace.", "multi_step"),
        ("Why is the sky blue?", "reasoning"),
        ("Draft a letter", "writing"),
        ("Solve this riddle: 2 + 2", "puzzle"),
    ],
)
def test_kinds(task, kind):
    assert kind_of(task) == kind
