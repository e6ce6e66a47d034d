"""How long to wait before trying again. The client imports this, so it must stay light."""

import random
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from math import inf

_MAX_DOUBLINGS = 64  # This keeps the power within a float, however many failures there were.


def backoff(failures: int, *, first: float, longest: float = inf, jitter: bool = True) -> float:
    """Return the seconds to wait, which start at `first` and double with each earlier failure.

    With `jitter`, the wait is cut by up to half at random, so that callers who failed together do
    not all try again together.
    """
    seconds = min(longest, first * 2.0 ** min(failures, _MAX_DOUBLINGS))
    return random.uniform(seconds / 2, seconds) if jitter else seconds


def parse_retry_after(header: str | None, *, now: float | None = None) -> float:
    """Return the seconds that a Retry-After header asks for, as a number or as an HTTP date.

    The result is 0 if the header is missing or unreadable, or if its date has passed.
    """
    with suppress(ValueError):
        return max(0.0, float(header or 0))
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        if date:
            return max(0.0, mktime_tz(date) - (time.time() if now is None else now))
    return 0
