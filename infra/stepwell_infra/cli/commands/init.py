"""`stepwell init`: copy the starter project. It never overwrites a file."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from stepwell.errors import ProjectError
from stepwell_infra.cli import options, terminal
from stepwell_infra.cli.output import listing

_STARTER = Path(__file__).parents[2] / "starter"
# A real .gitignore in the starter would affect the build of this package.
_RENAMED = {"gitignore": ".gitignore"}


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder, or `.` for this one.")],
    as_json: options.AsJson = False,
) -> None:
    folder, files = folder.expanduser(), _files()
    try:
        made = [name for name, text in files.items() if _create(folder / name, text)]
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise ProjectError(f"{error.filename} can't be made: {cause}.") from None
    if as_json:
        kept = [name for name in files if name not in made]
        listing.print_json({"folder": str(folder.resolve()), "made": made, "kept": kept})
    else:
        _say_what_is_next(folder, is_new=bool(made))


def _files() -> dict[str, str]:
    """Return the text of each starter file, keyed by its path in the project."""
    from stepwell_infra.cli.authoring import editors

    files = {}
    for source in sorted(_STARTER.rglob("*")):
        if source.is_file() and "__pycache__" not in (path := source.relative_to(_STARTER)).parts:
            name = _RENAMED.get(path.name, path.as_posix())
            files[name] = editors.linked(name, source.read_text("utf-8"))
    return files | editors.schema_files()


def _create(target: Path, text: str) -> bool:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        advice = " See that it lists .env." if target.name == ".gitignore" else ""
        terminal.warn(f"Kept {target}, which was already there.{advice}")
        return False
    return True


def _say_what_is_next(folder: Path, *, is_new: bool) -> None:
    headline = "Made a project in" if is_new else "There is already a project in"
    terminal.write(f"{headline} {folder.resolve()}. Next:\n\n")
    if folder.resolve() != Path.cwd():
        terminal.write(f"  cd {shlex.quote(str(folder))}\n")
    terminal.write('  stepwell run "Where is order A1001?"\n  stepwell chat\n  stepwell dev\n')
