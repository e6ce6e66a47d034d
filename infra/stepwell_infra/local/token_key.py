"""The key to a project's OAuth tokens and contexts, in a file that only its owner can read."""

import secrets
import tempfile
from pathlib import Path


def token_key(file: Path) -> str:
    """Made on first use. A temporary file is its owner's alone, and a rename shows it whole."""
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
            draft.write(secrets.token_urlsafe(36))
        Path(draft.name).replace(file)
    return file.read_text().strip()
