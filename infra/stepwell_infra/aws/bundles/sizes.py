"""Refuses a function that is too big for Lambda, before anything is uploaded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from pathlib import Path

from stepwell.errors import ProjectError

MB = 2**20
LIMIT = 250 * MB  # Lambda's limit applies to the unzipped code and layers together.
ADAPTER = 10 * MB  # This much is kept free in `api` for Lambda Web Adapter's layer.


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    return ((f.relative_to(folder).as_posix(), f) for f in folder.rglob("*") if f.is_file())


def weigh(files: Iterable[tuple[str, Path]]) -> Counter[str]:
    """Total the bytes of each package, and of each entry in the project's folder."""
    sizes: Counter[str] = Counter()
    for name, file in files:
        parts = name.removeprefix("python/").split("/")
        sizes["/".join(parts[: 2 if parts[0] == "project" else 1])] += file.stat().st_size
    return sizes


def folder_bytes(folder: Path) -> int:
    return weigh(files_in(folder)).total()


def what_to_move(sizes: Mapping[str, int], *, room: int) -> tuple[str, ...]:
    """Choose the parts with the fewest bytes whose removal lets the others fit."""
    choices = [it for count in range(len(sizes) + 1) for it in combinations(sizes, count)]
    moved = {choice: sum(sizes[name] for name in choice) for choice in choices}
    enough = [choice for choice in choices if sum(sizes.values()) - moved[choice] <= room]
    return min(enough, key=moved.__getitem__, default=tuple(sizes))


def check_size(function: str, sizes: Counter[str]) -> None:
    total = sizes.total() + (ADAPTER if function == "api" else 0)
    if total > LIMIT:
        biggest = ", ".join(f"{name} ({size / MB:.0f} MB)" for name, size in sizes.most_common(6))
        raise ProjectError(
            f"The {function} function would be {total / MB:.1f} MB, and Lambda allows "
            f"{LIMIT // MB}. Its biggest parts: {biggest}. Move large files out of the project, "
            "or drop packages from plugins.txt."
        )
