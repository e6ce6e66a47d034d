"""The console's static files. Their URLs hold a hash of their content, so caches stay fresh."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

STATIC = Path(__file__).parent / "static"
MEDIA_TYPES = {
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}


@dataclass(frozen=True)
class Files:
    version: str
    contents: dict[str, bytes]


@cache
def files() -> Files:
    found = sorted(file for file in STATIC.rglob("*") if file.suffix in MEDIA_TYPES)
    contents = {file.relative_to(STATIC).as_posix(): file.read_bytes() for file in found}
    digest = hashlib.sha256()
    for name, content in contents.items():
        digest.update(b"%b\0%b\0" % (name.encode(), content))
    return Files(digest.hexdigest()[:16], contents)
