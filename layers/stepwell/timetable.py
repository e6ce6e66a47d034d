"""Parses schedules (cron, a rate or a single time) and calculates when they are due.

Every host gets the same instants, which are those that EventBridge Scheduler gives.
"""

import calendar
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import product
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from stepwell.errors import nearest

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_TERM = re.compile(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/([0-9]{1,3}))?", re.ASCII)
_LEAP_YEAR = 2000
_UNITS = {"m": 1, "h": 60, "d": 24 * 60, "w": 7 * 24 * 60}
_RATE = re.compile(
    r"(?:every )?([0-9]{1,6})? ?(m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)", re.ASCII
)
_LONGEST_RATE = timedelta(days=366)


# The parser for five-field cron reads each field as the set of values that it names.


@dataclass(frozen=True)
class _Field:
    title: str
    first: int
    last: int
    names: str = ""

    def read(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for term in text.split(",") for value in self._term(term)}))

    def _term(self, term: str) -> range:
        if not (match := _TERM.fullmatch(term)):
            raise ValueError(f"the {self.title} can't be {term!r}. Write *, 5, 1-5, 1,3 or */2")
        start, end, step = match.groups()
        low = self._value(start) if start else self.first
        high = self._value(end) if end else low if start and not step else self.last
        if end and high == 0 < low and self is _WEEKDAY:
            high = 7  # Sunday ends a range such as sat-sun.
        if high < low:
            raise ValueError(f"the {self.title} {term!r} runs backwards. Write it as two ranges")
        if step and not 1 <= int(step) <= (size := self.last - self.first + 1):
            raise ValueError(f"the {self.title}'s step is from 1 to {size}. For more, use a rate")
        return range(low, high + 1, int(step or 1))

    def _value(self, word: str) -> int:
        for value, name in enumerate(self.names.split(), self.first):
            if len(word) >= 3 and name.startswith(word):
                return value
        if word.isdecimal() and len(word) <= 2 and self.first <= int(word) <= self.last:
            return int(word)
        named = " or a name" if self.names else ""
        raise ValueError(
            f"the {self.title} is from {self.first} to {self.last}{named}, not {word!r}"
        )


_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day of the month", 1, 31)
_MONTH = _Field(
    "month",
    1,
    12,
    "january february march april may june july august september october november december",
)
_WEEKDAY = _Field("weekday", 0, 7, "sunday monday tuesday wednesday thursday friday saturday")


@dataclass(frozen=True)
class Cron:
    """A parsed cron expression.

    `days` and `weekdays` are None for `*`. If both are set, a day needs to match only one.
    """

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...] | None
    months: tuple[int, ...]
    weekdays: tuple[int, ...] | None  # Sunday is 0.

    @classmethod
    def parse(cls, text: str) -> Self:
        minute, hour, day, month, weekday = _five_fields(text)
        days = None if _is_any(day) else _DAY.read(day)
        weekdays = None if _is_any(weekday) else {value % 7 for value in _WEEKDAY.read(weekday)}
        if days and weekdays and "*" in (day[0], weekday[0]):
            raise ValueError(
                "cron programs disagree on a day field that starts with * while the other is set. "
                "To fire on either, write the * as a range, such as 1-31/2"
            )
        months = _MONTH.read(month)
        longest = max(calendar.monthrange(_LEAP_YEAR, month)[1] for month in months)
        if days and not weekdays and days[0] > longest:
            raise ValueError(f"would never fire: none of its months has a day {days[0]}")
        ordered = tuple(sorted(weekdays)) if weekdays else None
        return cls(_MINUTE.read(minute), _HOUR.read(hour), days, months, ordered)

    def clock_times(self, after: datetime) -> Iterator[datetime]:
        """Yield every matching time later than `after`. None of these times has a zone."""
        day = after.date()
        while True:
            if self._names(day):
                for hour, minute in product(self.hours, self.minutes):
                    if (day, hour, minute) > (after.date(), after.hour, after.minute):
                        yield datetime.combine(day, time(hour, minute))
            day += timedelta(days=1)

    def _names(self, day: date) -> bool:
        fields = ((self.days, day.day), (self.weekdays, day.isoweekday() % 7))
        matches = [value in values for values, value in fields if values]
        return day.month in self.months and (not matches or any(matches))


def _five_fields(text: str) -> list[str]:
    text = text.strip().lower()
    if text.startswith("@") and text not in _NICKNAMES:
        raise ValueError(f"should be five fields, or one of {', '.join(_NICKNAMES)}")
    fields = re.sub(r"\s*,\s*", ",", _NICKNAMES.get(text, text)).split()
    if len(fields) != 5:
        raise ValueError(
            f"should have five fields (minute hour day month weekday), not {len(fields)}, "
            'as in "30 9 * * mon-fri"'
        )
    return fields


def _is_any(field: str) -> bool:
    return field in ("*", "?", "*/1")


Rule = Cron | timedelta | datetime


@dataclass(frozen=True)
class Timetable:
    rule: Rule
    zone: ZoneInfo
    since: datetime  # The schedule fires only after this time, and a rate counts from it.

    @property
    def version(self) -> str:
        """A hash of the rule and zone. Ticks carry it, so that outdated ones can be recognized."""
        rule = vars(self.rule) if isinstance(self.rule, Cron) else self.rule
        return hashlib.sha256(f"{rule} {self.zone.key}".encode()).hexdigest()[:16]

    def next_after(self, moment: datetime) -> datetime | None:
        moment = max(moment, self.since).astimezone(UTC)
        match self.rule:
            case datetime():
                return self.rule if self.rule > moment else None
            case timedelta():
                origin = self.since.astimezone(UTC).replace(second=0, microsecond=0)
                return origin + ((moment - origin) // self.rule + 1) * self.rule
        times = self.rule.clock_times(moment.astimezone(self.zone).replace(tzinfo=None))
        instants = (_instant(time, self.zone) for time in times)
        return next((instant for instant in instants if instant and instant > moment), None)


def read_rate(text: str) -> timedelta:
    if not (match := _RATE.fullmatch(" ".join(text.lower().split()))):
        raise ValueError('should be a whole number of minutes, hours, days or weeks: "15 minutes"')
    rate = timedelta(minutes=int(match[1] or 1) * _UNITS[match[2][0]])
    if not timedelta(0) < rate <= _LONGEST_RATE:
        raise ValueError(f"should be from 1 minute to {_LONGEST_RATE.days} days")
    return rate


def read_time(text: str, zone: ZoneInfo) -> datetime:
    """Parse a date and time into UTC. A time with no offset is taken to be in `zone`."""
    try:
        written = datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", " ".join(text.split())))
    except ValueError:
        raise ValueError("should be a date and time, such as 2030-01-31 09:00") from None
    if not 2000 <= written.year <= 2199:
        raise ValueError("should be in a year from 2000 to 2199")
    if not (instant := written if written.tzinfo else _instant(written, zone)):
        raise ValueError(f"there is no such time in {zone.key}, whose clocks go forward then")
    return instant.astimezone(UTC).replace(microsecond=0)


def zone_name(text: str) -> str:
    """Return the time zone's IANA name in its proper case, or raise ValueError."""
    if name := _zones().get(text.strip().lower().replace(" ", "_")):
        return name
    places = [name for name in _zones().values() if name.endswith(f"/{text.strip().title()}")]
    hint = nearest(places[0] if places else text, _zones().values())
    advice = hint if hint.startswith("Did") else "Use an IANA name, such as Europe/Paris."
    raise ValueError(f"there is no time zone {text[:64]!r}. {advice}")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def _instant(clock_time: datetime, zone: ZoneInfo) -> datetime | None:
    """Convert a local time to UTC. A skipped time gives None, and a repeated time its first."""
    instant = clock_time.replace(tzinfo=zone).astimezone(UTC)
    return instant if instant.astimezone(zone).replace(tzinfo=None) == clock_time else None
