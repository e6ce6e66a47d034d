"""The results of cases. An error never counts as a pass, and is distinct from a wrong answer."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal

from stepwell.evals.cases import Case
from stepwell.text import Json

Status = Literal["passed", "failed", "error"]


@dataclass(frozen=True)
class Setup:
    """The strategy, model and prompt versions to run cases with. Unset fields use the agent's."""

    strategy: Json | None = None
    model: str | None = None
    prompts: dict[str, int] | None = None

    @property
    def strategy_label(self) -> str:
        given = dict(self.strategy or {})
        return " ".join([given.pop("name", ""), *(f"{key}={it}" for key, it in given.items())])

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.strategy_label, self.model]))


@dataclass
class Result:
    case: Case
    status: Status = "error"
    problems: list[str] = field(default_factory=list)
    run: str | None = None
    output: Any = None
    tools: list[str] = field(default_factory=list)
    prompts: Json = field(default_factory=dict)
    usd: float = 0
    judge_usd: float = 0
    seconds: float | None = None

    def as_json(self) -> Json:
        case = self.case
        return {"file": case.file} | vars(self) | {"case": case.name, "input": case.input}


@dataclass(frozen=True)
class Score:
    setup: Setup
    results: list[Result]

    def count(self, status: Status) -> int:
        return sum(result.status == status for result in self.results)

    @property
    def accuracy(self) -> float:
        return self.count("passed") / len(self.results)

    @property
    def usd(self) -> float:
        return sum(result.usd for result in self.results)

    @property
    def judge_usd(self) -> float:
        return sum(result.judge_usd for result in self.results)

    @property
    def seconds(self) -> list[float]:
        return [result.seconds for result in self.results if result.seconds is not None]

    def meets(self, threshold: float) -> bool:
        return self.accuracy >= threshold

    def as_json(self) -> Json:
        return {
            "strategy": self.setup.strategy,
            "model": self.setup.model,
            "total": len(self.results),
            "passed": self.count("passed"),
            "failed": self.count("failed"),
            "errors": self.count("error"),
            "accuracy": self.accuracy,
            "usd": round(self.usd, 9),
            "judge_usd": round(self.judge_usd, 9),
            "median_seconds": median(self.seconds) if self.seconds else None,
            "max_seconds": max(self.seconds, default=None),
            "results": [result.as_json() for result in self.results],
        }
