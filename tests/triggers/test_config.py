import re
from datetime import UTC, datetime

import pytest
import yaml

from stepwell.errors import ProjectError
from stepwell.project.load import load_project
from tests.manual.pages import section
from tests.triggers.messages import ARN

DAILY = {"cron": "@daily", "input": "x"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"triggers": {"t": {"agent": "clerc"}}}, "triggers.t.agent: .* Did you mean 'clerk'"),
        ({"triggers": {"t": {"input": "{{ mesage }}"}}}, "t.input: .* Did you mean 'message'"),
        ({"triggers": {"t": {"input": "{{ text"}}}, "t.input: line 1 of the template"),
        ({"triggers": {"t": {"input": "{{ text | shout }}"}}}, "No filter named 'shout'"),
        ({"triggers": {"t": {"queue": "https://sqs"}}}, "t.queue: should be a queue's ARN"),
        ({"triggers": {"t": {"fifi": True}}}, "t.fifi: unknown key. Did you mean 'fifo'"),
        ({"triggers": {"a": {"queue": ARN + "q"}, "b": {"queue": ARN + "q"}}}, "the same queue"),
        ({"schedules": {"s": DAILY | {"timezone": "Europe/Olso"}}}, r"'Europe/Oslo'\?$"),
        ({"schedules": {"a b": DAILY}}, "a name is 1 to 64"),
        ({"schedules": {"s": DAILY | {"agent": "x"}}}, "schedules.s.agent: no agent"),
        ({"schedules": {"s": DAILY | {"input": "{{ text }}"}}}, "can't use 'text'"),
    ],
)
def test_mistakes_are_told_at_load(project, config, message):
    with pytest.raises(ProjectError, match=f"stepwell.yaml: .*{message}"):
        load_project(project(**config))


def test_values_as_people_type_them(project):
    root = project()
    (root / "stepwell.yaml").write_text(
        f"""
        reply_queues: [{ARN}a]
        triggers:
          bare:
          rule: {{events: {{source: aws.s3, detail: {{size: [1]}}}}, reply_to: {ARN}b}}
        schedules:
          plain: {{at: 2030-01-31 09:00:00, input: x, user: 7}}
          quoted: {{at: "2030-01-31T09:00", input: x}}
        """
    )
    config = load_project(root).config
    assert config.reply_queues == [ARN + "a", ARN + "b"]
    assert config.triggers["rule"].events == {"source": ["aws.s3"], "detail": {"size": [1]}}
    times = {it.timetable(datetime.now(UTC)).rule for it in config.schedules.values()}
    assert times == {datetime(2030, 1, 31, 9, tzinfo=UTC)}


def test_the_manuals_examples_load(project):
    page = section("guides/triggers.md", "Queues, events and schedules")
    root = project()
    (root / "agents/support.yaml").write_text("description: Helps.")
    merged = {}
    for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        for key, value in yaml.safe_load(example).items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    (root / "stepwell.yaml").write_text(yaml.safe_dump(merged))
    config = load_project(root).config
    assert config.triggers and config.schedules
