"""Stands in for S3: a project's folder buckets/NAME, if it exists, is the bucket of that name."""

import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stepwell.errors import RequestError
from stepwell.host import S3Object
from stepwell.project.sections.triggers import check_relative

PAGE = 1000


class Buckets:
    def __init__(self, root: Path) -> None:
        self.root = root

    def has(self, bucket: str) -> bool:
        return (self.root / bucket).is_dir()

    def make(self, bucket: str, prefix: str) -> None:
        self._folder(bucket, prefix).mkdir(parents=True, exist_ok=True)

    def page(self, bucket: str, prefix: str, after: str) -> list[S3Object]:
        later = (it for it in self.objects(bucket, prefix) if it["key"] > after)
        return sorted(later, key=lambda it: it["key"])[:PAGE]

    def objects(self, bucket: str, prefix: str) -> Iterator[S3Object]:
        """Yield the objects under a prefix. A file's ETag changes whenever it is written."""
        for key in self._keys(bucket, self._folder(bucket, prefix), prefix):
            with suppress(OSError):  # The file was just deleted, or is a broken link.
                stat = (self.root / bucket / key).stat()
                yield S3Object(
                    key=key, etag=f"{stat.st_mtime_ns:x}-{stat.st_size}", size=stat.st_size
                )

    def get(self, bucket: str, key: str) -> bytes | None:
        try:
            return (self.root / bucket / check_relative(key)).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise RequestError(f"{key} cannot be read: {error.strerror}.") from None

    def put(self, bucket: str, key: str, data: bytes) -> None:
        file = self.root / bucket / check_relative(key)
        draft = file.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)
            draft.replace(file)
        except OSError as error:
            raise RequestError(f"{key} cannot be written: {error.strerror}.") from None
        finally:
            with suppress(OSError):
                draft.unlink()

    def _folder(self, bucket: str, prefix: str) -> Path:
        folder = prefix.rpartition("/")[0]
        return self.root / bucket / (folder and check_relative(folder))

    def _keys(self, bucket: str, top: Path, prefix: str) -> Iterator[str]:
        for folder, inner, names in os.walk(top):
            above = "".join(
                f"{part}/" for part in Path(folder).relative_to(self.root / bucket).parts
            )
            inner[:] = [name for name in inner if (above + name).startswith(prefix)]
            yield from (above + name for name in names if (above + name).startswith(prefix))
