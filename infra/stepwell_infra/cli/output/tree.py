"""Draws a run as a tree of spans. A span's tokens and cost include those of its descendants."""

from collections import defaultdict
from collections.abc import Iterator

from stepwell.text import Json
from stepwell_infra.cli import terminal
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.output.figures import dollars, elapsed

_HEADER = ["", "Step", "Time", "In", "Out", "Cost", ""]
_KINDS = {"run": "agent", "lookup": "look-up"}
_SPENT = ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "stepwell.usd")
_SPENT_IN_ALL = ("stepwell.run.input_tokens", "stepwell.run.output_tokens", "stepwell.run.usd")


def draw(spans: list[Json]) -> Iterator[tuple[str, str]]:
    """Return each line of the tree with its style. `spans` must start with the run's own span."""
    drawn = list(_Tree(spans).rows(spans[0]))
    lines = listing.lay_out([_HEADER, *(row for row, _ in drawn)], right=range(1, 6))
    return zip(lines, ["bold", *(_style(span) for _, span in drawn)], strict=True)


class _Tree:
    def __init__(self, spans: list[Json]) -> None:
        self._children: dict[str, list[Json]] = defaultdict(list)
        for span in spans[1:]:
            self._children[span["parent"]].append(span)

    def rows(self, span: Json, twig: str = "", stem: str = "") -> Iterator[tuple[list[str], Json]]:
        step = str(span["attributes"].get("stepwell.step", ""))
        time = elapsed(span["started_at"], span["ended_at"])
        yield [twig + _label(span), step, time, *self._figures(span), _remarks(span)], span
        for child in (children := self._children[span["id"]]):
            fork, below = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
            yield from self.rows(child, stem + fork, stem + below)

    def _figures(self, span: Json) -> list[str]:
        read, written, usd = spent = self._spent(span)
        return [f"{read:,}", f"{written:,}", dollars(usd)] if any(spent) else ["", "", ""]

    def _spent(self, span: Json) -> list[float]:
        # A run's totals include routing and model calls inside tools, which have no spans.
        if span["type"] == "run":
            return [span["attributes"].get(name, 0) for name in _SPENT_IN_ALL]
        own = [span["attributes"].get(name, 0) for name in _SPENT]
        below = map(self._spent, self._children[span["id"]])
        return [sum(figures) for figures in zip(own, *below, strict=True)]


def _label(span: Json) -> str:
    name = terminal.one_line(span["name"].partition(" ")[2])
    return listing.cell(f"{_KINDS.get(span['type'], span['type'])} {name}")


def _remarks(span: Json) -> str:
    known = span["attributes"]
    retries = known.get("stepwell.retries") or known.get("stepwell.attempts", 1) - 1
    remarks = [
        span["error"],
        known.get("stepwell.decision.status") or (not span["ended_at"] and "under way"),
        retries > 0 and f"{retries} {'retry' if retries == 1 else 'retries'}",
    ]
    return listing.cell(", ".join(it for it in remarks if it))


def _style(span: Json) -> str:
    if span["error"]:
        return "red"
    return {"tool": "cyan", "wait": "yellow", "lookup": "dim"}.get(span["type"], "")
