import random
import re
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest
from cronsim import CronSim
from pydantic import ValidationError

from stepwell.project.sections.triggers import Schedule
from stepwell.timetable import Cron
from stepwell_functions.aws.schedules import cron_expressions

START = datetime(2027, 12, 30, 22, 17, tzinfo=UTC)
NAMES = [
    "",
    "",
    "",
    "jan feb mar apr may jun jul aug sep oct nov dec",
    "sun mon tue wed thu fri sat",
]
BOUNDS = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 7)]


def firings(since=START, **fields):
    timetable, moment = Schedule(input="x", **fields).timetable(since), since
    while moment := timetable.next_after(moment):
        yield moment


def first(count, since, **fields):
    times = firings(datetime.fromisoformat(since), **fields)
    return [f"{time:%m-%d %H:%M}" for time in islice(times, count)]


def expressions(count):
    chance = random.Random(3)

    def term(low, high, names):
        a, b = sorted(chance.sample(range(low, high + 1), 2))
        name = dict(enumerate(names.split(), low))
        step = chance.randint(2, 5)
        named = f"{name.get(a, a)}-{name.get(b, b)}"
        return chance.choice([a, b, f"{a}-{b}", f"{a}-{b}/{step}", f"{a}/{step}", named])

    def field(bounds, names):
        terms = ",".join(str(term(*bounds, names)) for _ in range(chance.randint(1, 3)))
        return chance.choice(["*", f"*/{chance.randint(2, 5)}", terms, terms])

    while count:
        fields = list(map(field, BOUNDS, NAMES))
        days = fields[2], fields[4]
        if "*" in days or not any(day.startswith("*") for day in days):
            count -= 1
            yield " ".join(fields)


def as_unix(expression):
    """Scheduler's six fields, read by its documented rules: 1 is Sunday, and one day is `?`."""
    *fields, weekdays, year = re.fullmatch(r"cron\((.{1,250})\)", expression)[1].split()
    assert year == "*" and [fields[2], weekdays].count("?") == 1
    assert not re.search("[089]", weekdays)
    weekdays = re.sub(r"\d", lambda day: str(int(day[0]) - 1), weekdays)
    return " ".join([*fields, weekdays]).replace("?", "*")


def test_both_hosts_fire_when_a_cron_library_does():
    for text in expressions(300):
        # At one time of day, a dozen firings span weeks or years.
        for cron in (text, " ".join(["0 0", *text.split()[2:]])):
            expected = list(islice(CronSim(cron, START), 12))
            on_aws = set()
            for expression in cron_expressions(Cron.parse(cron)):
                times = CronSim(as_unix(expression), START)
                on_aws.update(takewhile(expected[-1].__ge__, times))
            assert sorted(on_aws) == expected == list(islice(firings(cron=cron), 12)), cron


@pytest.mark.parametrize(
    ("text", "on_aws"),
    [
        ("30 9 * * Mon-FRI", ["30 9 ? * 2-6 *"]),
        ("0 0 * * 7", ["0 0 ? * 1 *"]),
        ("00  08 ? * saturday-sunday", ["0 8 ? * 1,7 *"]),
        ("*/20 9, 17 * sept *", ["0,20,40 9,17 * 9 ? *"]),
        ("@daily", ["0 0 * * ? *"]),
        ("0 6 1,15 * 0", ["0 6 1,15 * ? *", "0 6 ? * 1 *"]),
    ],
)
def test_cron_as_people_write_it(text, on_aws):
    assert cron_expressions(Cron.parse(text)) == [f"cron({fields})" for fields in on_aws]


def test_a_time_that_clocks_skip_is_skipped_and_one_they_repeat_fires_once():
    york = {"timezone": "america/new york"}
    spring = first(2, "2027-03-13T00:00Z", cron="30 2 * * *", **york)
    assert spring == ["03-13 07:30", "03-15 06:30"]
    autumn = first(2, "2027-11-07T00:00Z", cron="30 1 * * *", **york)
    assert autumn == ["11-07 05:30", "11-08 06:30"]
    assert first(2, "2027-03-13T12:00Z", rate="1 day", **york) == ["03-14 12:00", "03-15 12:00"]


def test_rates_and_one_offs():
    since = "2027-01-01T10:07:42Z"
    for rate in ("15 minutes", "15m", "Every 15 min"):
        assert first(2, since, rate=rate) == ["01-01 10:22", "01-01 10:37"]
    for at in ("2027-06-01 9:00", "2027-06-01T09:00:00", "2027-06-01T07:00Z"):
        assert first(2, since, at=at, timezone="Europe/Paris") == ["06-01 07:00"]
    assert first(1, since, at="2026-06-01") == []
    leap_days = list(islice(firings(cron="0 0 29 2 *"), 2))
    assert leap_days[1] - leap_days[0] == timedelta(days=1461)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cron": "0 9 * * ? *"}, "five fields"),
        ({"cron": "0 24 * * *"}, "hour is from 0 to 23"),
        ({"cron": "*/90 * * * *"}, "use a rate"),
        ({"cron": "0 22-2 * * *"}, "runs backwards"),
        ({"cron": "0 0 30 2 *"}, "never fire"),
        ({"cron": "0 0 */2 * mon"}, "disagree"),
        ({"cron": "0 0 * * 5#2"}, "can't be '5#2'"),
        ({"cron": "@reboot"}, "@daily"),
        ({"rate": "30 seconds"}, "whole number of minutes"),
        ({"rate": "0 hours"}, "from 1 minute"),
        ({"at": "01/02/2030"}, "such as 2030-01-31"),
        ({"at": "2027-03-14 02:30", "timezone": "America/New_York"}, "no such time"),
        ({"cron": "@daily", "timezone": "Paris"}, "Did you mean 'Europe/Paris'"),
        ({"cron": "@daily", "rate": "1 day"}, "exactly one"),
        ({}, "exactly one"),
    ],
)
def test_a_mistake_names_its_cause(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        Schedule(input="x", **fields)
