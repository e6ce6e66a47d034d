"""Keeps the key that encrypts a project's tokens and contexts in a file only its owner can read."""

import secrets
import tempfile
from pathlib import Path


def token_key(file: Path) -> str:
    """Return the key, creating it on first use through a private temporary file and a rename."""
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
            draft.write(secrets.token_urlsafe(36))
        Path(draft.name).replace(file)
    return file.read_text().strip()
