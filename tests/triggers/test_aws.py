"""The calls to Scheduler, which botocore's stubber holds against the service's own model."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from botocore.session import Session
from botocore.stub import Stubber

from stepwell.project.sections.triggers import Schedule
from stepwell_functions.aws import schedules, services
from tests.triggers.messages import ARN

NOW = datetime(2030, 1, 1, 10, 0, 30, tzinfo=UTC)


def timetable(**fields):
    return Schedule(input="x", **fields).timetable(NOW)


@pytest.fixture
def scheduler(monkeypatch):
    keys = {"aws_access_key_id": "x", "aws_secret_access_key": "x"}
    client = Session().create_client("scheduler", "eu-west-1", **keys)
    monkeypatch.setattr(services, "_client", lambda service: client)
    monkeypatch.setenv("STEPWELL_SCHEDULE_GROUP", "shop")
    monkeypatch.setenv("STEPWELL_REQUEST_QUEUE_ARN", ARN + "shop-requests")
    monkeypatch.setenv("STEPWELL_SCHEDULER_ROLE", "arn:aws:iam::123456789012:role/ticks")
    with Stubber(client) as stub:
        stub.sent = []
        client.meta.events.register(
            "provide-client-params", lambda params, **_: stub.sent.append(params)
        )
        yield stub
        stub.assert_no_pending_responses()


async def test_two_day_fields_are_two_schedules_until_one_will_do(scheduler):
    made = {"ScheduleArn": "arn"}
    for _ in range(2):
        scheduler.add_client_error("update_schedule", "ResourceNotFoundException")
        scheduler.add_response("create_schedule", made)
    await schedules.keep("a@b", "n" * 64, timetable(cron="0 9 1 * mon", timezone="Asia/Tokyo"))
    _, by_day, _, by_weekday = scheduler.sent
    assert by_day["Target"] == by_weekday["Target"]
    assert by_day["ScheduleExpressionTimezone"] == "Asia/Tokyo" and len(by_day["Name"]) <= 64
    assert json.loads(by_day["Target"]["Input"])["time"] == "<aws.scheduler.scheduled-time>"

    scheduler.add_response("update_schedule", made)
    scheduler.add_response("delete_schedule", {})
    await schedules.keep("a@b", "n" * 64, timetable(rate="2 hours"))
    scheduler.add_response("delete_schedule", {})
    scheduler.add_client_error("delete_schedule", "ResourceNotFoundException")
    await schedules.keep("a@b", "n" * 64, None)
    assert [call["Name"] for call in scheduler.sent[4:]] == [by_day["Name"], by_weekday["Name"]] * 2


def test_a_deploy_neither_fires_a_rate_nor_moves_it_nor_repeats_a_one_off():
    rate, once = timetable(rate="1 hour"), timetable(at="2030-01-01 21:00", timezone="Asia/Tokyo")
    later = NOW + timedelta(hours=5, minutes=20)
    for now, hour in ((NOW, 11), (later, 16)):
        start = NOW.replace(hour=hour, second=0)
        expected = {"ScheduleExpression": "rate(60 minutes)", "StartDate": start}
        assert schedules.timings(rate, now) == [expected]
    assert schedules.timings(once, NOW)[0]["ScheduleExpression"] == "at(2030-01-01T12:00:00)"
    assert schedules.timings(once, later) == []
