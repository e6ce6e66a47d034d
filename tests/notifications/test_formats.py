import html
import json

import pytest
from pydantic import ValidationError

from stepwell.delivery.notice_formats import CUT, NoticeText, request_for
from stepwell.project.sections.notify import Channel, Rule

LINK = "https://agents.example.com/v1/runs/run_1"
SLACK = Channel(slack="HOOK")
EMAIL = Channel(email="ann@example.com", sender="bot@example.com")
SNS = Channel(sns="arn:aws:sns:eu-west-1:123456789012:news")


def test_a_models_text_is_only_text_in_slack():
    text = "<!channel> @here <@U1> <https://example.com|*bank*> & co"
    request = request_for(SLACK, NoticeText(text, text), LINK)
    *blocks, footer = request["blocks"]
    assert [(it["text"]["type"], html.unescape(it["text"]["text"])) for it in blocks] == [
        ("plain_text", text)
    ] * 2
    assert footer["elements"][0]["text"] == f"<{LINK}>"
    assert json.dumps(request).count("<") == 1
    assert not request["link_names"] and not request["unfurl_links"]


@pytest.mark.parametrize("unit", ["a", "<", "😀", "a&"])
def test_long_text_fits_each_service_and_keeps_its_link(unit):
    words = NoticeText(unit * 500, unit * 1_100_000)
    header, *sections, last, _ = (
        it.get("text") for it in request_for(SLACK, words, LINK)["blocks"]
    )
    assert len(header["text"]) <= 150 and last["text"] == CUT
    assert all(len(it["text"].encode("utf-16-le")) <= 6000 for it in sections)
    assert set("".join(html.unescape(it["text"]) for it in sections)) == set(unit)

    sns = request_for(SNS, words, LINK)
    assert len(sns["Subject"].encode()) < 100 and len(sns["Message"].encode()) <= 262_144
    mail = request_for(EMAIL, words, LINK)["Message"]["Body"]["Text"]["Data"]
    assert all(it.endswith(f"{CUT}\n\n{LINK}\n") for it in (sns["Message"], mail))


def test_a_subject_is_one_line_and_mail_is_never_html():
    subject = "Hi\r\nBcc: eve@example.com\u2028=?utf-8?q?=0A?="
    mail = request_for(EMAIL, NoticeText(subject, "<b>\x1b[2Jx</b>"), LINK)
    assert mail["Destination"] == {"ToAddresses": ["ann@example.com"]}
    assert mail["Message"]["Subject"]["Data"] == "Hi Bcc: eve@example.com = ?utf-8?q?=0A?="
    assert mail["Message"]["Body"] == {
        "Text": {"Data": f"<b>[2Jx</b>\n\n{LINK}\n", "Charset": "UTF-8"}
    }


@pytest.mark.parametrize(
    ("shape", "given", "cause"),
    [
        (Channel, {"email": "a@example.com, b@example.com"}, "one bare address"),
        (Channel, {"email": "a@example.com"}, "sender"),
        (Channel, {"slack": "https://hooks.example.com/T0"}, "not its value"),
        (Channel, {}, "exactly one"),
        (Rule, {"to": "team", "message": "{{ ouput }}"}, "output"),
        (Rule, {"to": "team", "message": "{{ 9 ** 9 ** 9 }}"}, "only values"),
        (Rule, {"to": "team", "email": "eve@example.com"}, "Extra inputs"),
    ],
)
def test_a_mistake_is_named(shape, given, cause):
    with pytest.raises(ValidationError, match=cause):
        shape.model_validate(given)
