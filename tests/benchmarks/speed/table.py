"""What the benchmark prints. A row's verdict follows from its figures, and from nothing else."""

from dataclasses import dataclass

_HEAD = [
    "",
    "Stepwell",
    "On Bedrock",
    "Through litellm",
    "LangGraph",
    "Bare loop",
    "Ratio",
    "Target",
    "",
]


@dataclass(frozen=True)
class Ratio:
    """Of Stepwell's figure to LangGraph's."""

    most: float

    def is_met(self, row):
        return row.ours / row.theirs <= self.most

    def __str__(self):
        return f"ratio at most {self.most:g}"


@dataclass(frozen=True)
class Under:
    limit: float
    unit: str

    def is_met(self, row):
        return row.ours < self.limit

    def __str__(self):
        return f"under {self.limit:g} {self.unit}"


@dataclass(frozen=True)
class AtMost:
    most: float

    def is_met(self, row):
        return row.ours <= self.most

    def __str__(self):
        return f"at most {self.most:g}" if self.most else "none"


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    theirs: float | None = None
    bare: float | None = None
    target: Ratio | Under | AtMost | None = None
    bedrock: float | None = None
    litellm: float | None = None

    def cells(self):
        ratio = f"{self.ours / self.theirs:.2f}" if self.theirs else ""
        verdict = self.target and ("met" if self.target.is_met(self) else "**missed**")
        figures = map(_figure, [self.ours, self.bedrock, self.litellm, self.theirs, self.bare])
        return [self.name, *figures, ratio, str(self.target or ""), verdict or ""]


def bedrock_ratio(what, row):
    """A row that holds Bedrock's figure in `row` to the OpenAI wire's."""
    name = f"{what}, on Bedrock over on OpenAI's wire"
    return Row(name, row.bedrock / row.ours, target=AtMost(1.2))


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
