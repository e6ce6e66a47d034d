"""What the benchmark prints. A row's verdict follows from its figures, and from nothing else."""

from dataclasses import dataclass

_HEAD = [
    "",
    "Stepwell",
    "On Bedrock",
    "Through litellm",
    "LangGraph",
    "Strands",
    "Bare loop",
    "On DBOS",
    "Pydantic AI alone",
    "Ratio",
    "Bedrock's ratio",
    "Target",
    "",
]


@dataclass(frozen=True)
class Ratio:
    """Of Stepwell's figure to its rival's."""

    most: float

    def is_met(self, row):
        return max(row.judged) / row.rival <= self.most

    def __str__(self):
        return f"ratio at most {self.most:g}"


@dataclass(frozen=True)
class Under:
    limit: float
    unit: str

    def is_met(self, row):
        return max(row.judged) < self.limit

    def __str__(self):
        return f"under {self.limit:g} {self.unit}"


@dataclass(frozen=True)
class AtMost:
    most: float

    def is_met(self, row):
        return max(row.judged) <= self.most

    def __str__(self):
        return f"at most {self.most:g}" if self.most else "none"


@dataclass(frozen=True)
class AtLeast:
    least: float

    def is_met(self, row):
        return min(row.judged) >= self.least

    def __str__(self):
        return f"at least {self.least:g}"


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    theirs: float | None = None
    bare: float | None = None
    target: Ratio | Under | AtMost | AtLeast | None = None
    bedrock: float | None = None
    litellm: float | None = None
    strands: float | None = None
    dbos: float | None = None
    pydantic: float | None = None

    @property
    def rival(self):
        """The figure that ratios are over: DBOS's if that was measured, and LangGraph's if not."""
        return self.theirs if self.dbos is None else self.dbos

    @property
    def judged(self):
        """A target must be met on OpenAI's wire, and on Bedrock's if that was measured."""
        return [it for it in (self.ours, self.bedrock) if it is not None]

    def cells(self):
        ratios = [
            f"{it / self.rival:.2f}" if it is not None and self.rival else ""
            for it in (self.ours, self.bedrock)
        ]
        verdict = self.target and ("met" if self.target.is_met(self) else "**missed**")
        sides = [self.ours, self.bedrock, self.litellm, self.theirs, self.strands, self.bare]
        sides += [self.dbos, self.pydantic]
        return [self.name, *map(_figure, sides), *ratios, str(self.target or ""), verdict or ""]


def table(rows):
    """Leaves out the columns that no row fills."""
    columns = zip(_HEAD, *(row.cells() for row in rows), strict=True)
    head, *body = zip(*(column for column in columns if any(column[1:])), strict=True)
    return markdown(head, body)


def markdown(head, body):
    first, *rest = (f"| {' | '.join(cells)} |" for cells in [head, *body])
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def _figure(value):
    if value is None:
        return ""
    decimals = 0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}"
