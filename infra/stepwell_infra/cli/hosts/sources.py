"""Watches the files that define a project, and ignores files that its tools or host write."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from watchfiles import awatch

_FILES = {
    "stepwell.yaml",
    "stepwell.yml",
    ".mcp.json",
    ".env",
    "agents",
    "tools",
    "strategies",
    "guardrails",
}
_FOREIGN = {"__pycache__", "node_modules", "site-packages"}


@asynccontextmanager
async def watching(root: Path) -> AsyncIterator[asyncio.Queue[list[str]]]:
    """Yield a queue that receives the names of the changed source files after each save."""
    changes: asyncio.Queue[list[str]] = asyncio.Queue()
    stop = asyncio.Event()
    watcher = asyncio.create_task(_watch(root, changes, stop))
    try:
        yield changes
    finally:
        stop.set()
        await watcher


def is_source(root: Path, path: Path) -> bool:
    parts = path.relative_to(root).parts
    if len(parts) == 1 and path.name in _FILES:
        return True
    if any(part.startswith(".") or part in _FOREIGN for part in parts):
        return False
    if parts[0] == "buckets":
        return False
    if parts[0] in ("knowledge", "skills", "prompts", "apis"):
        return True
    if path.parent == root / "agents":
        return path.suffix.lower() in (".yaml", ".yml")
    return path.suffix == ".py" and not (root / parts[0] / "pyvenv.cfg").exists()


async def _watch(root: Path, changes: asyncio.Queue[list[str]], stop: asyncio.Event) -> None:
    async for batch in awatch(
        root,
        watch_filter=lambda _, path: is_source(root, Path(path)),
        stop_event=stop,
        # Postgres also writes under this folder, so a busy host's changes never pause.
        debounce=400,
        ignore_permission_denied=True,
    ):
        changes.put_nowait(sorted({str(Path(path).relative_to(root)) for _, path in batch}))
