"""Reads the regular expressions of JSON Schemas.

JSON Schema specifies ECMAScript's syntax, and authors also write Python's. A pattern is read as
Python's if it can be, and otherwise as ECMAScript's. Compiling and matching have no time limit.
"""

import re
from collections.abc import Callable
from functools import lru_cache

# Each escape is matched whole, so that an escaped backslash does not seem to start another.
_ESCAPE = re.compile(r"(-?)(\\[pP]\{\w+(?:=\w+)?\}|\\[dswDSW])(-?)|\\(.)", re.DOTALL)
_HYPHEN = r"\x2d"


@lru_cache(maxsize=512)
def searcher(pattern: str) -> Callable[[str], object]:
    """Return a function that finds the pattern in a text. Raise ValueError for a bad pattern."""
    if is_pythons(pattern):
        return re.compile(pattern).search
    from regress import Regex, RegressError

    try:
        return Regex(pattern, "u").find
    except RegressError as error:
        raise ValueError(str(error)) from None


def is_pythons(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True


def readable(pattern: str) -> str | None:
    """Return the pattern in a form that `searcher` takes, or None if it has no such form."""
    for form in (pattern, _ESCAPE.sub(_unambiguous, pattern)):
        try:
            searcher(form)
        except ValueError:
            continue
        return form
    return None


def _unambiguous(escape: re.Match[str]) -> str:
    r"""Respell what only lenient engines take: the hyphen of `[\w-.]`, and escapes such as `\_`."""
    before, characters, after, single = escape.groups()
    if characters:
        return f"{before and _HYPHEN}{characters}{after and _HYPHEN}"
    return rf"\x{ord(single):02x}" if single.isascii() and not single.isalnum() else escape[0]
