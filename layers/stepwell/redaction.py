"""Keeps the secrets that this process has read out of everything that it shows.

Code that reads a secret calls `remember`. Tools' results, errors and log records pass through
`redact`, which replaces each remembered value.
"""

import json
import logging
import os
import re
import threading
import traceback
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

MARK = "[secret]"
_SHORTEST = 8  # A shorter value, such as a version, would be found in ordinary text.
_WORD = re.compile(r"[A-Za-z]{1,15}")  # A plain word, such as `postgres`, would be found there too.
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
# Short-lived tokens may be forgotten, because each is remembered again before it is used.
_short_lived: deque[str] = deque(maxlen=512)


def remember(secret: str | None, *, lasting: bool = True) -> None:
    """Register a secret for redaction. Pass `lasting=False` for a short-lived token."""
    secret = (secret or "").strip()
    if len(secret) < _SHORTEST or _WORD.fullmatch(secret):
        return
    with _lock:
        _redact_logs()
        if lasting:
            _lasting.update(_spellings(secret))
        else:
            _short_lived.extend(_spellings(secret).difference(_short_lived))


def remember_variable(name: str, value: str | None) -> str | None:
    """Remember the secrets in an environment variable, and return its value.

    A value that looks like a folder, an address or another setting is not redacted, because results
    may need to name it. A password or token inside a URL is redacted.
    """
    if value:
        for password in _URL_PASSWORD.findall(value):
            remember(unquote(password))
        for login, parameter in _URL_TOKEN.findall(value):
            remember(unquote(login or parameter))
        if not _is_setting(name.upper(), value):
            remember(value)
    return value


def remember_variables(variables: Mapping[str, str | None]) -> None:
    """Remember all of a project's variables, since its code may read them directly."""
    for name, value in variables.items():
        remember_variable(name, value)


def remember_environment() -> None:
    """Remember the environment variables that have a sensitive name or hold a URL's password."""
    for name, value in os.environ.items():
        if _SENSITIVE.search(name.upper()) or _URL_PASSWORD.search(value):
            remember_variable(name, value)


def remember_fields(document: str | None, *, lasting: bool = True) -> None:
    """Remember the passwords and tokens in a JSON document."""
    for literal in _FIELD.findall(document or ""):
        if not literal.endswith('\\"'):
            remember(json.loads(literal), lasting=lasting)


def redact(text: str, also: Iterable[str | None] = ()) -> str:
    """Replace every known secret in the text. `also` adds secrets for this call only."""
    with _lock:
        known = [*_long_enough(also), *_lasting, *_short_lived]
    return _replace(text, known)


def redact_only(value: Any, secrets: Collection[str]) -> Any:
    """Replace these secrets in a JSON value, and leave those that the process remembers."""
    known = _long_enough(secrets)
    return _map_strings(value, lambda text: _replace(text, known)) if known else value


def _long_enough(secrets: Iterable[str | None]) -> list[str]:
    return [it.strip() for it in secrets if it and len(it.strip()) >= _SHORTEST]


def _replace(text: str, known: Iterable[str]) -> str:
    # Longer secrets are replaced first, since one secret may contain another.
    for secret in sorted((it for it in known if it in text), key=len, reverse=True):
        text = text.replace(secret, MARK)
    return text


def redact_json(value: Any, also: Collection[str] = ()) -> Any:
    return _map_strings(value, lambda text: redact(text, also))


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str():
            return change(value)
        case dict():
            return {key: _map_strings(item, change) for key, item in value.items()}
        case list():
            return [_map_strings(item, change) for item in value]
    return value


def trace_without_messages(error: BaseException | None) -> str:
    """Format a traceback without the exceptions' messages.

    A message may quote a user's words, and erasing a user does not reach the logs.
    """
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
def _redact_logs() -> None:
    """Redact log records as they are created, which covers every library and handler."""
    make = logging.getLogRecordFactory()
    logging.setLogRecordFactory(lambda *args, **kwargs: _redacted(make(*args, **kwargs)))


def _redacted(record: logging.LogRecord) -> logging.LogRecord:
    # The arguments stay separate from the message where possible, since some formatters read them.
    if isinstance(record.args, tuple):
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
