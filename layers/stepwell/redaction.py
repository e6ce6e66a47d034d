"""A secret that this process has read is never shown.

Whatever reads one calls `remember`. Tools' results, errors and log records pass through `scrub`.
"""

import json
import logging
import os
import re
import threading
import traceback
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

MARK = "[secret]"
_SHORTEST = 8  # A shorter value, such as a version, would be found in ordinary text.
_WORD = re.compile(r"[A-Za-z]{1,15}")  # And so would a password such as `postgres`.
_SETTING = re.compile(
    r"(?:^|_)(?:ARN|BUCKET|DIR|DOMAIN|EMAIL|ENDPOINT|FILE|FOLDER|HOME|HOST|ID|MODEL|NAME|PATH"
    r"|PORT|REGION|ROOT|SCOPES?|TZ|URI|URL|USER|USERNAME|VERSION|ZONE)$"
)
_SENSITIVE = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_URL_TOKEN = re.compile(
    r"://([^/:@\s]{16,})@|[?&][\w-]*(?:key|token|secret|password|sig|signature)=([^&#\s]+)",
    re.IGNORECASE,
)
_FIELD = re.compile(r'"(?:password|client_secret|(?:access|refresh|id)_token)":\s*("[^"]+")')

_lock = threading.RLock()
_lasting: set[str] = set()
_passing: deque[str] = deque(maxlen=512)  # Tokens come and go, and are read again before each use.


def remember(secret: str | None, *, lasting: bool = True) -> None:
    secret = (secret or "").strip()
    if len(secret) < _SHORTEST or _WORD.fullmatch(secret):
        return
    with _lock:
        _scrub_logs()
        if lasting:
            _lasting.update(_spellings(secret))
        else:
            _passing.extend(_spellings(secret).difference(_passing))


def remember_variable(name: str, value: str | None) -> str | None:
    """Returns `value`. Variables also hold folders and addresses, which results may name."""
    if value:
        for password in _URL_PASSWORD.findall(value):
            remember(unquote(password))
        for login, parameter in _URL_TOKEN.findall(value):
            remember(unquote(login or parameter))
        if not _is_setting(name.upper(), value):
            remember(value)
    return value


def remember_variables(variables: Mapping[str, str | None]) -> None:
    """All of a project's own, since its code may read them without Stepwell seeing it."""
    for name, value in variables.items():
        remember_variable(name, value)


def remember_environment() -> None:
    """Most of a process's variables are not the project's, so these are known by their names."""
    for name, value in os.environ.items():
        if _SENSITIVE.search(name.upper()) or _URL_PASSWORD.search(value):
            remember_variable(name, value)


def remember_fields(document: str | None, *, lasting: bool = True) -> None:
    """The passwords and tokens in a JSON text."""
    for literal in _FIELD.findall(document or ""):
        if not literal.endswith('\\"'):
            remember(json.loads(literal), lasting=lasting)


def redact(text: str, also: Iterable[str | None] = ()) -> str:
    """`also` are values that the caller knows to be secret, whatever they look like."""
    sent = [it.strip() for it in also if it and len(it.strip()) >= _SHORTEST]
    with _lock:
        known = [*sent, *_lasting, *_passing]
    # The longest first, since one may hold another.
    for secret in sorted((it for it in known if it in text), key=len, reverse=True):
        text = text.replace(secret, MARK)
    return text


def redact_json(value: Any, also: Collection[str] = ()) -> Any:
    match value:
        case str():
            return redact(value, also)
        case dict():
            return {key: redact_json(item, also) for key, item in value.items()}
        case list():
            return [redact_json(item, also) for item in value]
    return value


def trace_without_messages(error: BaseException | None) -> str:
    """For a log, which erasure can't reach: an exception's message may quote a user's words."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\nwhich led to\n".join(
        f"Traceback:\n{''.join(traceback.format_tb(it.__traceback__))}{type(it).__name__}"
        for it in reversed(chain)
    )


def _is_setting(name: str, value: str) -> bool:
    if _SETTING.search(name):
        return "HOOK" not in name  # A webhook's address is its key.
    return value.startswith(("/", "~/", "http://", "https://")) and not _SENSITIVE.search(name)


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1], repr(secret)[1:-1]
    return {secret, *escaped, quote(secret, safe="", errors="replace")}


@cache
def _scrub_logs() -> None:
    """Records are scrubbed as they are made, so this holds for every library and handler."""
    make = logging.getLogRecordFactory()
    logging.setLogRecordFactory(lambda *args, **kwargs: _scrubbed(make(*args, **kwargs)))


def _scrubbed(record: logging.LogRecord) -> logging.LogRecord:
    if isinstance(record.args, tuple):  # Kept apart if they can be: some formatters read them.
        record.args = tuple(map(redact_json, record.args))
    try:
        message = record.getMessage()
    except Exception:  # A faulty call to log must not raise in its caller.
        message = f"{record.msg} {record.args}"
    if record.exc_info and record.exc_info[1]:
        trace = "".join(traceback.format_exception(record.exc_info[1]))
        if redact(trace) != trace:
            message, record.exc_info = f"{message}\n{trace}", None
    if (shown := redact(message)) != message:
        record.msg, record.args = shown, ()
    return record
