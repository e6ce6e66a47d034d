"""Asks a model for better instructions, and compares them with the live ones.

The proposing model never sees a held-out case. Its proposal is stored only as a draft, which a
person must promote.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from math import comb
from typing import Any
from urllib.parse import quote

from stepwell.errors import NotFound, ProjectError, RequestError, StepwellError
from stepwell.evals.cases import Case
from stepwell.evals.checks import folded
from stepwell.evals.following import Target
from stepwell.evals.results import Result, Score, Setup
from stepwell.evals.runner import Evaluator, for_agent
from stepwell.memory.sessions import as_text
from stepwell.project.sections.agent import INSTRUCTIONS
from stepwell.text import Json

FEWEST_INPUTS = 4
_MOST_SHOWN = 8  # The proposer sees at most this many failed cases, and this many complaints.
_LONGEST_SHOWN = 800


@dataclass(frozen=True)
class Draft:
    prompt: str
    id: str
    version: int
    before: str
    after: str

    @property
    def diff(self) -> str:
        texts = self.before.splitlines(), self.after.splitlines()
        return "\n".join(unified_diff(*texts, "live", f"draft {self.version}", lineterm=""))


@dataclass(frozen=True)
class Trial:
    """A comparison of a draft with the live prompt on the held-out cases."""

    draft: Draft
    live: Score
    drafted: Score

    @property
    def won(self) -> int:
        """The number of cases that failed with the live prompt and passed with the draft.

        A case does not count if its live run had an error, or if its new run never used the draft.
        """
        return sum(
            (old.status, new.status) == ("failed", "passed") and self.draft.id in new.prompts
            for old, new in self._pairs
        )

    @property
    def lost(self) -> int:
        return sum(old.status == "passed" != new.status for old, new in self._pairs)

    @property
    def is_better(self) -> bool:
        return self.won > self.lost

    @property
    def chance(self) -> float:
        """The probability that a draft that is no better would do this well, by the sign test."""
        changed = self.won + self.lost
        return sum(comb(changed, n) for n in range(self.won, changed + 1)) / (1 << changed)

    @property
    def _pairs(self) -> list[tuple[Result, Result]]:
        return list(zip(self.live.results, self.drafted.results, strict=True))


@dataclass(frozen=True)
class Improvement:
    studied: Score
    failures: int  # The number of failed cases that the proposer was shown.
    complaints: int  # The number of low-rated runs that the proposer was shown.
    trial: Trial | None = None
    why_not: str | None = None  # Why the draft is not recommended, or None if it is.


async def improve(
    evaluator: Evaluator, agent: str, cases: Sequence[Case], proposer: str | None = None
) -> Improvement:
    own, target = for_agent(cases, agent), evaluator.target
    shown, held_out = split(own)
    await evaluator.check([*own, *cases], [], proposer)
    complaints = await _complaints(target, agent, held_out)
    [studied] = await evaluator.evaluate(shown, [Setup()])
    if not (failures := _failures(studied)) and studied.count("error"):
        broken = next(result for result in studied.results if result.status == "error")
        raise StepwellError(f"{broken.case.place}: {broken.problems[0]}")
    basis = studied, len(failures), len(complaints)
    if not failures and not complaints:
        return Improvement(*basis, why_not="There is no failure to learn from.")
    proposal = await _propose(target, agent, [*failures, *complaints], proposer)
    if proposal["after"].split() == proposal["before"].split():
        return Improvement(*basis, why_not="The model proposed no change.")
    try:
        draft = await _store(target, agent, proposal)
    except RequestError as error:
        return Improvement(*basis, why_not=f"The proposal can't be used. {error.message}")
    setups = [Setup(), Setup(prompts={draft.id: draft.version})]
    trial = Trial(draft, *await evaluator.evaluate(held_out, setups))
    why_not = None if trial.is_better else "The draft did no better on the held-out cases."
    return Improvement(*basis, trial, why_not)


def split(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """Split the cases deterministically into a half to study and a half to hold out.

    Cases with the same input go in the same half.
    """
    inputs = sorted({folded(case.input) for case in cases}, key=_shuffled)
    if len(inputs) < FEWEST_INPUTS:
        raise ProjectError(
            f"Half of the cases are held out, so at least {FEWEST_INPUTS} different inputs are "
            f"needed. This agent has {len(inputs)}. Add more in evals/."
        )
    held = set(inputs[::2])
    return (
        [case for case in cases if folded(case.input) not in held],
        [case for case in cases if folded(case.input) in held],
    )


def _shuffled(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _failures(score: Score) -> list[Json]:
    failed = {result.case.place: result for result in score.results if result.status == "failed"}
    found = (_shown(it.case.input, it.output, "; ".join(it.problems)) for it in failed.values())
    return list(found)[:_MOST_SHOWN]


async def _complaints(target: Target, agent: str, held_out: Sequence[Case]) -> list[Json]:
    """Return the latest low-rated runs, except those whose input matches a held-out case."""
    hidden = {folded(case.input) for case in held_out}
    client = target.client.for_tenant(target.tenant)
    found = []
    async for rated in client.feedback.list(agent=agent, poor=True, limit=2 * _MOST_SHOWN):
        with suppress(NotFound):  # The run may have been erased since it was listed.
            run = await client.runs.get(rated.run)
            problem = f"A user disliked it. {rated.comment}".strip()
            if folded(run.input) not in hidden:
                found.append(_shown(run.input, run.output, problem))
    return found[:_MOST_SHOWN]


def _shown(input: str, output: Any, problem: str) -> Json:
    texts = {"input": input, "output": "" if output is None else as_text(output)}
    return {key: text[:_LONGEST_SHOWN] for key, text in (texts | {"problem": problem}).items()}


async def _propose(target: Target, agent: str, failures: list[Json], model: str | None) -> Json:
    body = {"agent": agent, "failures": failures, "model": model}
    run = await target.request("POST", "v1/evals/proposals", body)
    try:
        ended = await target.follow(run)
    # Delete the session. It quotes several users, and erasing one of them would not find it.
    finally:
        await target.request("DELETE", f"v1/sessions/{run['session']}")
    if failure_reason := target.failure_reason(ended):
        raise StepwellError(f"There is no proposal: {failure_reason}")
    return dict(ended.run["output"])


async def _store(target: Target, agent: str, proposal: Json) -> Draft:
    """Store the proposal as a draft for this agent only, because others may share its prompt."""
    name, before, after = proposal["prompt"] or INSTRUCTIONS, proposal["before"], proposal["after"]
    body = {"template": after, "draft": True}
    stored = await target.request("PUT", f"v1/prompts/{quote(name)}", body, agent=agent)
    return Draft(name, stored["id"], stored["version"], before, after)
