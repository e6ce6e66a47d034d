"""Finds or downloads a model's files. A model in the hub's cache needs no network."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import (
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)
from huggingface_hub.utils.tqdm import tqdm
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from stepwell.errors import ModelError


@dataclass(frozen=True)
class Layout:
    """The glob patterns for the files of one kind of model."""

    kind: str
    required: list[str]
    optional: list[str]
    ignored: list[str]

    @property
    def patterns(self) -> dict[str, Any]:
        return {"allow_patterns": self.required + self.optional, "ignore_patterns": self.ignored}

    def missing(self, folder: Path) -> list[str]:
        return [pattern for pattern in self.required if not any(folder.glob(pattern))]


CHAT = Layout(
    "a chat model",
    ["config.json", "tokenizer.json", "tokenizer_config.json", "*.safetensors"],
    ["*.safetensors.index.json", "chat_template.jinja", "generation_config.json"],
    ["*/*", "consolidated*"],  # These hold the same weights in other formats.
)


def fetch(repo: str, layout: Layout, terminal: TextIO) -> Path:
    folder = Path(repo).expanduser()
    if not folder.is_dir():
        folder = _from_hub(repo, layout, terminal)
    if missing := layout.missing(folder):
        raise ModelError(f"It has no {', '.join(missing)}. Name {layout.kind} that has.")
    return folder


def _from_hub(repo: str, layout: Layout, terminal: TextIO) -> Path:
    try:
        return _cached(repo, layout) or _download(repo, layout, terminal)
    except HFValidationError as error:
        raise ModelError("It is neither a folder nor an OWNER/NAME. Check the name.") from error
    except RepositoryNotFoundError as error:
        advice = "Check the name, and set HF_TOKEN if it is private or gated."
        raise ModelError(f"Hugging Face shows no such model. {advice}") from error
    except Exception as error:  # The hub passes on the errors of its HTTP clients and the disk.
        advice = "Check the name, the network and the disk's free space, then try again."
        raise ModelError(f"The download failed: {_reason(error)}. {advice}") from error


def _reason(error: BaseException) -> str:
    return (str(error.__cause__ or error).strip() or repr(error)).splitlines()[0].rstrip(".")


def _cached(repo: str, layout: Layout) -> Path | None:
    with suppress(LocalEntryNotFoundError):
        folder = Path(snapshot_download(repo, local_files_only=True, **layout.patterns))
        return None if layout.missing(folder) else folder
    return None


def _download(repo: str, layout: Layout, terminal: TextIO) -> Path:
    files = snapshot_download(repo, dry_run=True, **layout.patterns)
    if not files:
        return Path(snapshot_download(repo, **layout.patterns))
    # config.json is fetched last, so its presence shows that the download finished.
    files.sort(key=lambda file: file.filename == "config.json")
    size = sum(file.file_size for file in files if file.will_download)
    label = TextColumn("Downloading {task.description}", markup=False)
    columns = (
        label,
        BarColumn(20),
        DownloadColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=Console(file=terminal)) as progress:
        meter = _meter(progress, repo.rpartition("/")[2], size)
        paths = [hf_hub_download(repo, file.filename, tqdm_class=meter) for file in files]
    return Path(paths[-1]).parent


def _meter(progress: Progress, name: str, size: int) -> type[tqdm]:
    """Return a tqdm class through which every file's download advances one progress bar."""
    task = progress.add_task(name, total=size)

    class Meter(tqdm):
        def __init__(self, *args: Any, initial: int = 0, **options: Any) -> None:
            super().__init__(disable=True)  # type: ignore[no-untyped-call]
            self.update(initial)

        def update(self, n: float | None = 1) -> None:
            progress.advance(task, n or 0)

    return Meter
