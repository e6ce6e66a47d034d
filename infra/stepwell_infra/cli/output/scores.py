"""How `stepwell eval` and `stepwell improve` show what they found."""

import shlex
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from stepwell.evals.optimizer import Improvement, Trial
from stepwell.evals.results import Score
from stepwell.memory.sessions import as_text
from stepwell.project.sections.agent import INSTRUCTIONS
from stepwell_infra.cli import terminal
from stepwell_infra.cli.output import listing

_FIGURES = ("Passed", "Accuracy", "Errors", "Cost", "Median", "Slowest")
_LIKELY_CHANCE = 0.05


def show_scores(scores: Sequence[Score], threshold: float, as_json: bool) -> None:
    short = [score for score in scores if not score.meets(threshold)]
    if as_json:
        listing.print_json(
            {"ok": not short, "threshold": threshold, "scores": [s.as_json() for s in scores]}
        )
        return
    for score in scores:
        _lines(*_failures(score))
    names = {
        "Strategy": [score.setup.strategy_label for score in scores],
        "Model": [score.setup.model or "" for score in scores],
    }
    _table({title: cells for title, cells in names.items() if any(cells)}, scores)
    if judging := sum(score.judge_usd for score in scores):
        _lines(f"Judging cost ${judging:.4f} more.")
    if short:
        rows = f": {len(short)} of {len(scores)} rows" if len(scores) > 1 else ""
        _lines("", f"Below the threshold of {threshold * 100:g}%{rows}.")


def show_improvement(found: Improvement, agent: str, tenant: str | None, as_json: bool) -> None:
    trial = found.trial
    command = _promotion(trial, agent, tenant) if trial and not found.why_not else None
    if as_json:
        listing.print_json(_improvement_json(found, command))
        return
    _lines(
        f"Studied {len(found.studied.results)} runs of cases, and drew on {found.failures} that "
        f"failed and {found.complaints} low scores from users.",
        "",
    )
    if trial:
        _show_trial(trial)
    if not trial or not command:
        _lines(f"{found.why_not} Nothing that is live has changed.")
        return
    _lines("The draft did better. It is not live. Read it, and to promote it:", "", f"  {command}")
    if trial.draft.prompt == INSTRUCTIONS:
        _lines("", "It then takes the place of the agent's `instructions:`, until it is removed.")


def _show_trial(trial: Trial) -> None:
    _lines(trial.draft.diff, "")
    _table({"Held out": ["live", f"draft {trial.draft.version}"]}, [trial.live, trial.drafted])
    _lines("", f"The draft won {trial.won} and lost {trial.lost}.")
    if trial.is_better and trial.chance > _LIKELY_CHANCE:
        _lines(f"Luck alone does as well {trial.chance:.0%} of the time. More cases would tell.")


def _promotion(trial: Trial, agent: str, tenant: str | None) -> str:
    words = ["rollback", trial.draft.prompt, str(trial.draft.version), "--agent", agent]
    return shlex.join(["stepwell", "prompts", *words, *(["--tenant", tenant] if tenant else [])])


def _improvement_json(found: Improvement, command: str | None) -> dict[str, Any]:
    trial = found.trial
    held_out = trial and {
        "live": trial.live.as_json(),
        "draft": trial.drafted.as_json(),
        "won": trial.won,
        "lost": trial.lost,
        "chance": trial.chance,
    }
    return {
        "offered": bool(command),
        "promote": command,
        "why_not": found.why_not,
        "failures": found.failures,
        "complaints": found.complaints,
        "draft": trial and vars(trial.draft) | {"diff": trial.draft.diff},
        "held_out": held_out,
        "studied": found.studied.as_json(),
    }


def _failures(score: Score) -> Iterator[str]:
    label = f" [{score.setup.label}]" if score.setup.label else ""
    for result in (it for it in score.results if it.status != "passed"):
        yield terminal.one_line(f"{result.status.upper()} {result.case.place}{label}")
        answer = "" if result.output is None else as_text(result.output)
        for title, text in [
            ("asked", result.case.input),
            ("answer", answer),
            *(("why", problem) for problem in result.problems),
            ("run", result.run),
        ]:
            if text:
                yield f"  {title:<7}{terminal.one_line(text)}"
        yield ""


def _table(names: dict[str, list[str]], scores: Sequence[Score]) -> None:
    """Print the scores. In a narrow terminal, names wrap and figures do not."""
    from rich.console import Console
    from rich.table import Column, Table

    titles = [Column(title, overflow="fold") for title in names]
    figures = [Column(title, justify="right", no_wrap=True) for title in _FIGURES]
    table = Table(*titles, *figures, box=None, pad_edge=False)
    for *cells, score in zip(*names.values(), scores, strict=True):
        table.add_row(*map(terminal.inert, cells), *_figures(score))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def _figures(score: Score) -> list[str]:
    passed, total = score.count("passed"), len(score.results)
    times = [f"{of(score.seconds):.1f} s" if score.seconds else "-" for of in (median, max)]
    percent = passed * 100 // total  # Round down, so that 100% means that every case passed.
    errors = str(score.count("error"))
    return [f"{passed}/{total}", f"{percent}%", errors, f"${score.usd:.4f}", *times]


def _lines(*lines: str) -> None:
    terminal.write("".join(f"{line}\n" for line in lines))
