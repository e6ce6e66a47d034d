"""The look-up with which the `auto` strategy chooses another strategy.

The whole choice is journaled, so later feedback cannot change a replay.
"""

import re
from collections.abc import Collection, Sequence

from stepwell.engine.lookups import LookupContext
from stepwell.service.learning import bandit, precedents
from stepwell.service.learning.bandit import Belief, Trial
from stepwell.store.database import Row
from stepwell.text import Json

# Each kind of task has a pattern that detects it, and the strategies that suit it, best first. The
# first kind that matches wins.
_KINDS = {
    "puzzle": (
        r"\b(puzzle|riddle|sudoku|game of 24|crossword)\b",
        ("tree_of_thoughts", "self_consistency", "chain_of_thought"),
    ),
    "calculation": (
        r"\d\s*[+*\xd7\xf7^]\s*\d|\b(calculate|solve)\b.*\d|\d.*\bhow (many|much)\b",
        ("program_of_thoughts", "chain_of_thought", "self_consistency"),
    ),
    "multi_step": (
        r"\bfirst\b.*\bthen\b|\band then\b|\?.*\w.*\?|^\s*2[.)] ",
        ("planner", "least_to_most", "self_ask"),
    ),
    "reasoning": (
        r"\b(why|prove|deduce|compare|step by step)\b",
        ("chain_of_thought", "self_ask", "self_consistency"),
    ),
    "writing": (r"\b(write|draft|rewrite|compose)\b", ("review",)),
}
_READ = 1000  # Only this many characters of a task are matched.


async def choose_strategy(
    ctx: LookupContext, query: str, candidates: list[str], thrift: float, seed: float, whole: bool
) -> Json:
    """Choose a strategy for the task `query` from how similar runs went.

    The choice is recorded for learning only if it is for the `whole` run, since feedback and cost
    belong to a run.
    """
    trials = _trials(await precedents.outcomes(ctx, query))
    choice = decide(query, candidates, trials, thrift, seed)
    if whole:
        await precedents.note_choice(ctx, choice["strategy"])
    return {"choice": choice, "reusable": True}  # See `stepwell.features.answer_cache`.


def decide(
    task: str, candidates: Sequence[str], trials: Sequence[Trial], thrift: float, seed: float
) -> Json:
    kind = kind_of(task)
    suited = suited_to(kind, candidates)
    beliefs = {
        name: bandit.believe([it for it in trials if it.strategy == name], name == suited)
        for name in candidates
    }
    chosen, worth = bandit.draw(beliefs, thrift, seed), bandit.expected(beliefs, thrift)
    leader = max(worth, key=worth.__getitem__)
    shown = {
        name: {"quality": round(it.quality, 3), "worth": round(worth[name], 3)}
        | {"similar_runs": round(it.runs, 1)}
        for name, it in beliefs.items()
    }
    reason = _reason(chosen, leader, suited, kind, beliefs[chosen])
    return {"strategy": chosen, "reason": reason, "kind": kind, "candidates": shown}


def _reason(chosen: str, leader: str, suited: str | None, kind: str, belief: Belief) -> str:
    if chosen != leader:
        return f"{leader} looks best so far, but {chosen} may yet prove better."
    if belief.runs >= 1:
        return f"It has the best results for its cost, over about {belief.runs:.0f} similar runs."
    if chosen == suited:
        return f"It suits a {kind.replace('_', '-')} task, and there is little else to go on."
    return "It has yet to be tried on a task like this, and no other looks better."


def _trials(runs: Sequence[Row]) -> list[Trial]:
    """Convert runs to trials. If no run has a price, tokens stand in for cost."""
    cost = "usd" if any(run["usd"] for run in runs) else "tokens"
    return [
        Trial(run["strategy"], run["weight"], run["score"], run["finished"], run[cost])
        for run in runs
    ]


def kind_of(task: str) -> str:
    """Guess the kind of a task from its wording, without calling a model."""
    flags = re.IGNORECASE | re.DOTALL | re.MULTILINE
    found = (kind for kind, (cue, _) in _KINDS.items() if re.search(cue, task[:_READ], flags))
    return next(found, "general")


def suited_to(kind: str, candidates: Collection[str]) -> str | None:
    _, best = _KINDS.get(kind, ("", ()))
    return next((name for name in (*best, "react") if name in candidates), None)
