"""Formats a run's cost and duration, and a file's size."""

from datetime import UTC, datetime, timedelta


def dollars(usd: float) -> str:
    """Format dollars with two decimals, or with up to six for amounts below a dollar."""
    exact = f"${usd:.6f}"
    return f"${usd:,.2f}" if usd >= 1 else exact[:-4] + exact[-4:].rstrip("0")


def elapsed(start: str, end: str | None) -> str:
    """Format the time from `start` to `end`, or to the present if `end` is None."""
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    seconds = max((until - datetime.fromisoformat(start)).total_seconds(), 0)
    if seconds < 60:
        return f"{seconds * 1000:.0f}ms" if seconds < 1 else f"{seconds:.1f}s"
    return str(timedelta(seconds=round(seconds)))


def file_size(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1000:.1f} kB" if size < 999_950 else f"{size / 1_000_000:.1f} MB"
