"""Shows a batch's progress. The last lines always say which command to run next."""

import asyncio
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from stepwell.client import AsyncClient
from stepwell.client.resources.batches import Batch
from stepwell_infra.cli import terminal
from stepwell_infra.cli.bulk.batch_files import write_results
from stepwell_infra.cli.exits import Exit
from stepwell_infra.cli.output import listing
from stepwell_infra.cli.output.figures import dollars
from stepwell_infra.cli.project import setting

_FAILURES_SHOWN = 5


@dataclass(frozen=True)
class BatchFollower:
    client: AsyncClient
    folder: Path | None
    tenant: str | None
    as_json: bool

    async def follow(self, first: Batch) -> Exit:
        batch = first
        try:
            terminal.note(f"Batch {batch.id}")
            with _bar(first) as show:
                async for batch in self.client.batches.follow(first.id):
                    show(batch)
            is_whole = not self.folder or await write_results(self.client, batch.id, self.folder)
        except asyncio.CancelledError:
            self._say_how_to_return(batch)
            raise
        await self._report(batch)
        is_good = is_whole and not batch.counts.failed
        return Exit.FAILED if batch.status == "succeeded" and not is_good else Exit.of(batch.status)

    def leave(self, batch: Batch) -> Exit:
        self._print(batch, batch.id)
        self._say_how_to_return(batch)
        return Exit.SUCCEEDED

    async def _report(self, batch: Batch) -> None:
        self._print(batch, summary(batch))
        async for item in self.client.batches.items(
            batch.id, status="failed", limit=_FAILURES_SHOWN
        ):
            why = item.error.message if item.error else "Its run was erased."
            terminal.error(terminal.one_line(f"{item.name}: {why}"))
        if batch.error:
            terminal.warn(batch.error.message)
        if (place := self.folder or batch.results) and batch.counts.succeeded:
            terminal.note(f"Results are in {place}")
        for purpose, command in self._next_steps(batch):
            terminal.note(f"{purpose}: {command}")

    def _next_steps(self, batch: Batch) -> Iterator[tuple[str, str]]:
        if batch.counts.succeeded or batch.counts.failed:
            yield "Export", self._command("export", batch, "--csv")
        if batch.counts.failed:
            yield "Retry what failed", self._command("retry", batch, *self._out)
        if batch.status in ("paused", "cancelled"):
            is_spent = batch.error and batch.error.code == "shared_budget_spent"
            more = ["--budget", "USD"] if is_spent else []
            yield "Go on", self._command("resume", batch, *more, *self._out)

    def _say_how_to_return(self, batch: Batch) -> None:
        when = "" if setting("STEPWELL_URL") else " whenever Stepwell is running in this project"
        terminal.warn(f"The batch goes on{when}.")
        terminal.note(f"Come back: {self._command('watch', batch, *self._out)}")
        terminal.note(f"Stop it:   {self._command('cancel', batch)}")

    def _print(self, batch: Batch, line: str) -> None:
        listing.print_json(batch.to_json()) if self.as_json else terminal.write(line + "\n")

    def _command(self, verb: str, batch: Batch, *flags: str) -> str:
        tenant = ["--tenant", self.tenant] if self.tenant else []
        return shlex.join(["stepwell", "batch", verb, batch.id, *flags, *tenant])

    @property
    def _out(self) -> list[str]:
        return ["--out", str(self.folder)] if self.folder else []


def summary(batch: Batch) -> str:
    counts, state = batch.counts, "Done" if batch.status == "succeeded" else batch.status.title()
    left = f", {counts.total - _done(batch):,} to go" if counts.total > _done(batch) else ""
    return (
        f"{state}: {counts.succeeded:,} succeeded, {counts.failed:,} failed{left}. "
        f"It took {_clock(batch.seconds)} and {dollars(batch.usage.usd)}."
    )


def progress_line(first: Batch, batch: Batch) -> str:
    """Describe the progress so far, and estimate the time and cost that remain.

    The rate is measured since `first`, because the host may have been stopped for hours before.
    """
    failed = f"{batch.counts.failed:,} failed  " if batch.counts.failed else ""
    so_far = f"{_clock(batch.seconds)} {dollars(batch.usage.usd)} so far"
    line = f"{_done(batch):,}/{batch.counts.total:,}  {failed}{so_far}"
    left, gained = batch.counts.total - _done(batch), _done(batch) - _done(first)
    if left and gained > 0 and batch.counts.succeeded:
        seconds = (batch.seconds - first.seconds) / gained * left
        usd = batch.usage.usd / batch.counts.succeeded * left
        line += f", {_clock(seconds)} {dollars(usd)} to go"
    return line


@contextmanager
def _bar(first: Batch) -> Iterator[Callable[[Batch], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(), TextColumn("{task.description}", markup=False))
    progress = Progress(*columns, console=Console(stderr=True), transient=True)
    task = progress.add_task("", total=None)
    with progress if sys.stderr.isatty() else nullcontext():
        yield lambda it: progress.update(
            task,
            completed=_done(it),
            total=it.counts.total or None,
            description=progress_line(first, it),
        )


def _done(batch: Batch) -> int:
    return batch.counts.succeeded + batch.counts.failed


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
