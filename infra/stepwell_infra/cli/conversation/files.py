"""Saves the files that runs make, for the commands that follow a run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from stepwell.errors import RequestError, StepwellError
from stepwell_infra.cli import terminal
from stepwell_infra.cli.output.figures import file_size
from stepwell_infra.cli.project import DATA, find_project

if TYPE_CHECKING:
    from stepwell.client import AsyncClient, Run


def default_folder() -> Path:
    """Return the folder for files when the user names none.

    A model may choose a file's name and content, so in a project they go to the data folder, from
    which nothing is loaded, deployed or committed.
    """
    project = find_project(Path.cwd())
    return (project / DATA if project else Path.cwd()) / "downloads"


@dataclass
class FileSaver:
    """Saves each of a run's files once, and reports it on stderr."""

    folder: Path | None = None  # The folder that the user named, if any.
    is_enabled: bool = True
    _saved: set[str] = field(default_factory=set)

    @classmethod
    def from_options(cls, *, save_to: Path | None, no_save: bool) -> Self:
        if save_to and no_save:
            raise RequestError("Give either --save-to or --no-save.")
        return cls(folder=save_to, is_enabled=not no_save)

    async def save(self, client: "AsyncClient", run: "Run") -> None:
        """Save the run's new files. A failure ends the command only if the user named a folder."""
        files = [file for file in run.files if file.id not in self._saved]
        if not files:
            return
        advice = f"To save the run's files: stepwell runs save {run.id}"
        if not self.is_enabled or run.status == "cancelled":
            terminal.note(terminal.one_line(f"Made {', '.join(file.name for file in files)}"))
            terminal.note(advice)
            return
        folder = self.folder or default_folder()
        try:
            for file in files:
                path = await client.attachments.save(run.id, file, folder)
                self._saved.add(file.id)
                terminal.note(f"Saved {path} ({file_size(file.size)})", "green")
        except StepwellError as error:
            if self.folder:
                raise StepwellError(f"{error.message} {advice}", code=error.code) from error
            terminal.warn(f"{error.message} {advice}")
