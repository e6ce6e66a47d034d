"""Zips the folders that do not fit in `toolbox`, which loads them from the stack's bucket."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from shutil import copyfileobj
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from stepwell.errors import ProjectError
from stepwell_functions.aws.overflow import Archive
from stepwell_infra.aws.bundles.cache import cached
from stepwell_infra.aws.bundles.sizes import MB, files_in

_FREE_MB = 512  # Tools keep as much of /tmp as they have without archives.
_MOST_STORAGE_MB = 10_240
_MOST_ARCHIVE_BYTES = 5 * 10**9  # S3 copies no more in one request.
_BLOCK_BYTES = 4096


@dataclass(frozen=True)
class Overflow:
    """A folder of the bundle, and the zip file that is deployed in its place."""

    folder: Path
    file: Path
    archive: Archive
    disk_bytes: int


def zip_folder(folder: Path, *, place: str) -> Overflow:
    """Zip a folder of the cache, whose path stands for its contents."""

    def fill(output: Path) -> None:
        files = sorted(files_in(folder))
        with ZipFile(output / "archive.zip", "w") as archive:
            for name, file in files:
                _add(archive, name, file)
        with (output / "archive.zip").open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        # A file fills whole blocks, and one more is counted for its share of the folders.
        blocks = sum(math.ceil(file.stat().st_size / _BLOCK_BYTES) + 1 for _, file in files)
        (output / "facts.json").write_text(json.dumps([sha256, blocks * _BLOCK_BYTES]))

    built = cached("archive", folder, fill)
    sha256, disk_bytes = json.loads((built / "facts.json").read_text())
    file = built / "archive.zip"
    archive = Archive(place=place, sha256=sha256, size=file.stat().st_size)
    return Overflow(folder=folder, file=file, archive=archive, disk_bytes=disk_bytes)


def _add(archive: ZipFile, name: str, file: Path) -> None:
    """Add a file with no trace of when or where it was built."""
    member, status = ZipInfo(name), file.stat()
    member.compress_type, member.file_size = ZIP_DEFLATED, status.st_size
    member.create_system = 3  # Unix, whose modes the attributes hold.
    member.external_attr = (0o100755 if status.st_mode & 0o100 else 0o100644) << 16
    with file.open("rb") as source, archive.open(member, "w") as output:
        copyfileobj(source, output)


def manifest(overflow: Sequence[Overflow]) -> str:
    return json.dumps([asdict(part.archive) for part in overflow])


def storage_mb(overflow: Sequence[Overflow]) -> int:
    """Return the size of /tmp that holds every folder, and the one archive being unpacked."""
    largest = max(part.archive.size for part in overflow)
    needed = _FREE_MB + math.ceil((sum(part.disk_bytes for part in overflow) + largest) / MB)
    if needed > _MOST_STORAGE_MB or largest > _MOST_ARCHIVE_BYTES:
        raise ProjectError(
            f"The toolbox would need {needed} MB of /tmp and an archive of {largest // MB} MB. AWS "
            f"allows {_MOST_STORAGE_MB} and {_MOST_ARCHIVE_BYTES // MB}. Use smaller packages, "
            "such as PyTorch's CPU build, or host the heavy tool as an HTTP MCP server."
        )
    return needed
