"""The toolbox's side of `transfers.py`: it reads a caller's files, and stores large replies.

On AWS the URLs are S3's. The local host's name files in its data folder.
"""

import json
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from stepwell.errors import ToolError
from stepwell.files import BINARY, File
from stepwell.text import Json

ANSWER_SECONDS = 60  # How long a tool waits for a file that it has asked for.
_ATTEMPTS = 3
_SOCKET_SECONDS = 20


class LentFiles(Mapping[str, File]):
    """The files of a caller's workspace. Each is fetched when it is first read."""

    def __init__(self, lent: Json) -> None:
        self._lent = lent
        self._names: list[str] = lent["names"]
        self._loaded: dict[str, File] = {}
        self._lock = threading.Lock()  # A call has one key for requests, and may have threads.

    def __getitem__(self, name: str) -> File:
        if name not in self:
            raise KeyError(name)
        with self._lock:
            if name not in self._loaded:
                self._loaded[name] = self._fetch(name)
            return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def _fetch(self, name: str) -> File:
        id = uuid.uuid4().hex
        upload(self._lent["request_url"], json.dumps({"id": id, "name": name}).encode())
        asked_at = time.monotonic()
        while time.monotonic() < asked_at + ANSWER_SECONDS:
            time.sleep(poll_delay(asked_at))
            answer = json.loads(_send("GET", self._lent["answer_url"]) or "{}")
            if answer.get("id") == id:
                data = _send("GET", self._lent["data_url"]) if answer["found"] else None
                if data is None:
                    raise ToolError(f"The file {name!r} was deleted while this call was running.")
                return File(name, data, answer["media_type"])
        raise ToolError(f"The file {name!r} could not be loaded in {ANSWER_SECONDS} seconds.")


def poll_delay(quiet_since: float) -> float:
    """Return the pause before the next poll, which grows while nothing happens."""
    return min(0.5, 0.02 + (time.monotonic() - quiet_since) / 10)


def upload(url: str, data: bytes) -> None:
    if _send("PUT", url, data) is None:
        raise ToolError("The bucket for files was not found.")


def download(url: str) -> bytes:
    data = _send("GET", url)
    if data is None:
        raise ToolError("A file for the toolbox is not in the bucket.")
    return data


def _send(method: str, url: str, data: bytes | None = None) -> bytes | None:
    """Return the response's body, or None if nothing is at the URL. No error quotes the URL."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, url2pathname, urlopen

    if url.startswith("file:"):
        return _use_file(Path(url2pathname(urlsplit(url).path)), data)
    request = Request(url, data=data, method=method, headers={"Content-Type": BINARY})
    for attempt in range(_ATTEMPTS):
        time.sleep(0.2 * attempt)
        try:
            with urlopen(request, timeout=_SOCKET_SECONDS) as response:
                return bytes(response.read())
        except HTTPError as error:
            error.close()
            if error.code == 404:
                return None
            problem = f"HTTP {error.code}"
        except (OSError, HTTPException) as error:
            problem = type(error).__name__
    raise ToolError(f"The toolbox could not use the bucket for files ({problem}).")


def _use_file(path: Path, data: bytes | None) -> bytes | None:
    try:
        if data is None:
            return path.read_bytes()
        draft = path.with_suffix(".draft")
        draft.write_bytes(data)
        draft.replace(path)
    except FileNotFoundError:
        return None
    return b""
