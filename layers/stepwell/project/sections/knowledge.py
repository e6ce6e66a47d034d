"""Where a project's knowledge comes from: a folder for each base, or an S3 prefix."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, field_validator

from stepwell.errors import ProjectError
from stepwell.project.sections.attachments import split_s3
from stepwell.project.sections.strict import Config, Word

FOLDER = "knowledge"
SEARCH_KNOWLEDGE = "search_knowledge"
_LITTER = re.compile(r"\..*|~\$.*|.*~|thumbs\.db|desktop\.ini|__macosx|__pycache__", re.IGNORECASE)


def check_base(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}(?<! )", name):
        raise ValueError(
            f"a knowledge base cannot be named {name[:100]!r}. "
            "Use up to 64 letters, digits, spaces, dots, hyphens and underscores"
        )
    return name


BaseName = Annotated[Word, AfterValidator(check_base)]
BaseNames = Annotated[
    list[BaseName], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class KnowledgeSource(Config):
    s3: str

    @field_validator("s3", mode="before")
    @classmethod
    def _a_folder(cls, url: Any) -> str:
        if not re.fullmatch(r"s3://[^*?$]+", url := str(url).strip()):
            raise ValueError("should be like s3://BUCKET/PREFIX/, with no wildcard or variable")
        split_s3(url)
        return f"{url.removesuffix('/')}/"

    @property
    def bucket(self) -> str:
        return split_s3(self.s3)[0]

    @property
    def prefix(self) -> str:
        return split_s3(self.s3)[1]


def is_litter(path: str) -> bool:
    """Return whether a path is hidden, or is a file that editors and file managers leave behind."""
    return any(map(_LITTER.fullmatch, path.split("/")))


def base_folders(root: Path, sources: Mapping[str, KnowledgeSource]) -> dict[str, Path]:
    folders = {path.name: path for path in _children(root / FOLDER) if path.is_dir()}
    for name in folders:
        try:
            check_base(name)
        except ValueError as error:
            raise ProjectError(f"{FOLDER}/: {error}.") from None
        if name in sources:
            raise ProjectError(f"{FOLDER}/{name}/: stepwell.yaml takes it from S3 too. Keep one.")
    return folders


def stray_files(root: Path) -> list[str]:
    """Return the files directly in `knowledge/`, which belong to no base."""
    files = (path.name for path in _children(root / FOLDER) if path.is_file())
    return [name for name in files if not name.lower().startswith("readme")]


def documents_in(folder: Path) -> dict[str, Path]:
    return {file.relative_to(folder).as_posix(): file for file in _walk(folder, frozenset())}


def _walk(path: Path, above: frozenset[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.resolve() not in above:
        for child in _children(path):
            yield from _walk(child, above | {path.resolve()})


def _children(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise ProjectError(f"{folder} can't be read: {error.strerror}.") from None
    return [path for path in paths if not is_litter(path.name)]
