"""Loads the folders that do not fit in `toolbox`, which Lambda limits to 250 MB, from the bucket.

The build zips each such folder, and lists the archives in a manifest in the function's code. A
version of the function therefore loads only the bytes that it was built with. `migrate` copies the
archives into the bucket before that version goes live.

Loading happens in invocations, since Lambda gives a function's initialization only ten seconds. It
is done in small steps, and an invocation that runs out of time leaves the rest to the next one.
"""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from stepwell.errors import Unavailable
from stepwell.text import Json
from stepwell_functions.aws.services import call_now, new_client

PREFIX = "bundles/"
MANIFEST = "overflow.json"
PACKAGES, PROJECT = "python", "project"  # The two top folders that archives are unpacked into.
# A caller allows `START_SECONDS` for a cold start, which must also cover importing the tools.
LOAD_SECONDS = 10
_CHUNK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Archive:
    place: str  # The folder that the archive is unpacked into, such as `python`.
    sha256: str
    size: int

    @property
    def key(self) -> str:
        return f"{PREFIX}{self.sha256}.zip"


class Loader:
    """Unpacks the archives of a manifest into a folder that appears only once it is complete."""

    def __init__(self, manifest: Path) -> None:
        text = manifest.read_bytes()
        self._archives = [Archive(**fields) for fields in json.loads(text)]
        self._code = manifest.parent
        name = f"stepwell-bundle-{hashlib.sha256(text).hexdigest()[:16]}"
        self._folder = Path(tempfile.gettempdir(), name)
        self._steps: Iterator[None] | None = None
        self._is_loaded = False

    def load(self, seconds: float) -> bool:
        """Work for about this long, and return whether everything is loaded."""
        if self._is_loaded:
            return True
        deadline = time.monotonic() + seconds
        steps, self._steps = self._steps or self._unpack_all(), None  # A failure starts it afresh.
        try:
            for _ in steps:
                if time.monotonic() >= deadline:
                    self._steps = steps
                    return False
        except OSError as error:
            raise Unavailable(f"The toolbox could not unpack its packages: {error}") from error
        self._activate()
        return True

    def _unpack_all(self) -> Iterator[None]:
        # Lambda keeps /tmp when it restarts a process, as it does after a tool's timeout.
        if self._folder.is_dir():
            return
        draft, download = self._folder.with_suffix(".draft"), self._folder.with_suffix(".zip")
        shutil.rmtree(draft, ignore_errors=True)
        for archive in self._archives:
            yield from _download(archive, download)
            yield from _unzip(download, draft / archive.place)
            download.unlink()
        draft.rename(self._folder)

    def _activate(self) -> None:
        """Put the packages where a layer's would be on the path. MCP servers inherit the path."""
        if (self._folder / PACKAGES).is_dir():
            resolved = [Path(entry).resolve() for entry in sys.path]
            position = resolved.index(self._code) + 1 if self._code in resolved else 0
            sys.path.insert(position, str(self._folder / PACKAGES))
            invalidate_caches()
        if (self._folder / PROJECT).is_dir():
            os.environ["STEPWELL_PROJECT"] = str(self._folder / PROJECT)
        self._is_loaded = True


def prepare_toolbox() -> Json | None:
    """Make this instance ready for the project's code, or return a reply that says why not."""
    if "AWS_LAMBDA_FUNCTION_NAME" not in os.environ:
        return None
    _provide_home()
    loader = _loader()
    try:
        return None if loader is None or loader.load(LOAD_SECONDS) else {"is_loading": True}
    except Unavailable as error:
        return {"load_failure": error.message}


@cache
def _provide_home() -> None:
    """Lambda has no home folder, and matplotlib and many other packages keep their caches there."""
    if not os.access(os.environ.get("HOME", ""), os.W_OK):
        home = Path(tempfile.gettempdir(), "stepwell-home")
        home.mkdir(exist_ok=True)
        os.environ["HOME"] = str(home)


@cache
def _loader() -> Loader | None:
    manifest = Path(os.environ.get("LAMBDA_TASK_ROOT", "."), MANIFEST).resolve()
    return Loader(manifest) if manifest.is_file() else None


def _download(archive: Archive, file: Path) -> Iterator[None]:
    """Fetch the archive in ranges, so that no response is open while the instance is frozen."""
    digest = hashlib.sha256()
    with file.open("wb") as output:
        for start in range(0, archive.size, _CHUNK_BYTES):
            chunk = _read(archive, first=start, last=min(start + _CHUNK_BYTES, archive.size) - 1)
            digest.update(chunk)
            output.write(chunk)
            yield
    if digest.hexdigest() != archive.sha256:
        raise Unavailable(
            f"{archive.key} in the stack's bucket is not the file that was deployed, so the "
            "toolbox will not load it. Delete it, and deploy any change to the project."
        )


def _read(archive: Archive, *, first: int, last: int) -> bytes:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        reply = _s3().get_object(
            Bucket=os.environ["STEPWELL_BUCKET"], Key=archive.key, Range=f"bytes={first}-{last}"
        )
        return bytes(reply["Body"].read())
    except (BotoCoreError, ClientError) as error:
        problem = f"The toolbox could not read {archive.key} from the stack's bucket"
        raise Unavailable(f"{problem}: {error}") from error


@cache
def _s3() -> Any:
    return new_client("s3", read_timeout=4, retries={"mode": "standard", "total_max_attempts": 3})


def _unzip(file: Path, folder: Path) -> Iterator[None]:
    """Unpack an archive whose digest has been checked, so that its names are the build's own."""
    from zipfile import ZipFile

    folder.mkdir(parents=True, exist_ok=True)
    with ZipFile(file) as archive:
        for member in archive.infolist():
            path = folder / member.filename
            path.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as source, path.open("wb") as output:
                for _ in range(0, member.file_size, _CHUNK_BYTES):
                    output.write(source.read(_CHUNK_BYTES))
                    yield
            path.chmod(member.external_attr >> 16 & 0o777)


def publish(sources: Mapping[str, Mapping[str, str]], *, previous: Collection[str]) -> None:
    """Copy a deploy's archives from CDK's asset bucket into the stack's, and delete older ones.

    `sources` gives each key's `Bucket` and `Key` among the assets. The `previous` deploy's keys
    stay, because its functions are still live, and a rollback would return to them.
    """
    if not sources and not previous:
        return
    bucket = os.environ["STEPWELL_BUCKET"]
    listing = call_now("s3", "list_objects_v2", Bucket=bucket, Prefix=PREFIX)
    present = {entry["Key"] for entry in listing.get("Contents", [])}
    for key in sources.keys() - present:
        new_client("s3", read_timeout=300).copy_object(
            Bucket=bucket, Key=key, CopySource=dict(sources[key])
        )
    for key in present - {*sources, *previous}:
        call_now("s3", "delete_object", Bucket=bucket, Key=key)
