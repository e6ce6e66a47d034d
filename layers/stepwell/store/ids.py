"""Ids sort by creation time, so lists can page by id and new rows go at the end of an index."""

import base64
import secrets
import time


def new_id(prefix: str) -> str:
    raw = (time.time_ns() // 1000).to_bytes(7) + secrets.token_bytes(8)
    return f"{prefix}_{base64.b32hexencode(raw).decode().lower()}"
