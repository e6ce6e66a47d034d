"""The report of a crash test. Its fields are what `stepwell crashtest --json` prints."""

from textwrap import indent
from typing import Any, Literal

from pydantic import BaseModel, computed_field

from stepwell.runs.views import RunView

Fault = Literal["kill", "duplicate", "cancel"]
Code = Literal[
    "run_failed",
    "function_failed",
    "strategy_parted",
    "code_not_replayable",
    "unrecorded_call",
    "different_answer",
    "invalid_transcript",
    "text_not_shown_once",
    "side_effect_repeated",
    "not_final",
    "session_not_freed",
]


class Finding(BaseModel):
    code: Code
    message: str
    effect: str | None = None  # The key of the effect at which a replay diverged.
    recorded: str | None = None
    replayed: str | None = None
    advice: str | None = None
    when: str | None = None  # The first trial that showed it.
    trials: int = 1

    def __str__(self) -> str:
        more = f", and in {self.trials - 1} more" if self.trials > 1 else ""
        seen = self.when and self.when + more
        rows = {"First run": self.recorded, "Replay": self.replayed, "Seen": seen}
        lines = [f"{name + ':':11}{text}" for name, text in rows.items() if text]
        return "\n".join([self.message, *(indent(it, "  ") for it in [*lines, self.advice] if it)])


class UnknownOutcome(BaseModel):
    tool: str
    told: Literal["model", "person"]  # Who is told about the unknown outcome.
    when: str
    advice: str

    def __str__(self) -> str:
        then = "a person is asked" if self.told == "person" else "the model is told so"
        problem = f"{self.tool} could end with an unknown outcome. It is not repeated, and {then}."
        return f"{problem}\n  {'Seen:':11}{self.when}\n{indent(self.advice, '  ')}"


class Answered(BaseModel):
    kind: str
    tool: str
    verdict: dict[str, Any]


class Tally(BaseModel):
    trials: int = 0
    failed: int = 0


class Report(BaseModel):
    run: RunView  # The real run, as opposed to a replay.
    effects: dict[str, int]  # The number of effects in the real run, by kind.
    decisions: list[Answered]
    boundaries: int = 0
    faults: dict[Fault, Tally] = {}
    left_out: int = 0  # The number of trials that were skipped because of `max_trials`.
    findings: list[Finding] = []
    unknown_outcomes: list[UnknownOutcome] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Whether there are no findings. An unknown outcome is a risk, but breaks no guarantee."""
        return not self.findings

    def verify(self, *, strict: bool = False) -> None:
        """Raise AssertionError for any finding or, if `strict`, any unknown outcome."""
        if problems := [*self.findings, *(self.unknown_outcomes if strict else [])]:
            raise AssertionError("The crash test found:\n\n" + "\n\n".join(map(str, problems)))

    def add(self, finding: Finding) -> None:
        if same := next((it for it in self.findings if it.message == finding.message), None):
            same.trials += 1
        else:
            self.findings.append(finding)
