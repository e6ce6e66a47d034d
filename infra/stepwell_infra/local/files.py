"""Stands in for the stack's bucket: stores files by key, and signs upload URLs."""

import hashlib
import hmac
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlencode

from stepwell.errors import Forbidden
from stepwell.host import TRANSFERS, UPLOAD_DAYS, UPLOAD_SECONDS

_KEY_SUFFIX = ".key"


class Files:
    """Stores each file under its key's hash, so that no key is too long or escapes the folder.

    A second file beside it holds the key. The toolbox writes no such file for a transfer, so each
    part of a transfer's key is hashed by itself, and a prefix can be found from the files' names.
    """

    def __init__(self, folder: Path, secret: Callable[[], str]) -> None:
        self._folder, self._secret = folder, secret

    def put(self, key: str, data: bytes) -> None:
        self._folder.mkdir(exist_ok=True)
        file, draft = self._file(key), self._folder / f"{uuid.uuid4().hex}.draft"
        file.with_suffix(_KEY_SUFFIX).write_bytes(key.encode())
        draft.write_bytes(data)
        draft.replace(file)

    def get(self, key: str) -> bytes | None:
        try:
            return self._file(key).read_bytes()
        except FileNotFoundError:
            return None

    def delete(self, key: str) -> None:
        self._file(key).unlink(missing_ok=True)
        self._file(key).with_suffix(_KEY_SUFFIX).unlink(missing_ok=True)

    def delete_under(self, prefix: str) -> None:
        if prefix.startswith(TRANSFERS):
            for file in list(self._folder.glob(f"{self._file(prefix).name}*")):
                file.unlink(missing_ok=True)
            return
        for key in self.keys():
            if key.startswith(prefix):
                self.delete(key)

    def expire(self, awaited: Iterable[str]) -> None:
        """Delete old uploads, and what a crash left half written."""
        kept, oldest = {self._file(key).name for key in awaited}, time.time() - UPLOAD_DAYS * 86_400
        for file in list(self._folder.glob("*")):
            if file.stem not in kept and file.stat().st_mtime < oldest:
                file.unlink()

    def keys(self) -> list[str]:
        return [file.read_bytes().decode() for file in self._folder.glob(f"*{_KEY_SUFFIX}")]

    def uri(self, key: str) -> str:
        """Return a `file:` URI at which another process on this machine can read or write a key."""
        self._folder.mkdir(exist_ok=True)
        return self._file(key).absolute().as_uri()

    def upload_path(self, key: str, size: int) -> str:
        expires = int(time.time()) + UPLOAD_SECONDS
        query = {"key": key, "expires": expires, "signature": self._sign(key, size, expires)}
        return f"/uploads?{urlencode(query)}"

    def check_upload(self, key: str, size: str, expires: str, signature: str) -> None:
        if not hmac.compare_digest(self._sign(key, size, expires).encode(), signature.encode()):
            raise Forbidden("This URL is for another file. Is Content-Length the size you gave?")
        if int(expires) < time.time():
            raise Forbidden("This URL has expired. Ask for another.")

    def _sign(self, *parts: object) -> str:
        message = "\n".join(["upload", *map(str, parts)])
        return hmac.new(self._secret().encode(), message.encode(), "sha256").hexdigest()

    def _file(self, key: str) -> Path:
        if key.startswith(TRANSFERS):
            parts = (it and hashlib.sha256(it.encode()).hexdigest()[:32] for it in key.split("/"))
            return self._folder / "-".join(parts)
        return self._folder / hashlib.sha256(key.encode()).hexdigest()
