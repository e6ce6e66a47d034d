from typing import get_args

import pytest

from stepwell.guardrails.patterns import without_personal_data, without_secrets
from stepwell.project.sections.agent import Kind

KINDS = get_args(Kind)


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("<jo.é+x@mail.example.co.uk>.", "<[email]>."),
        ("4242 4242 4242 4242 12/30", "[card] 12/30"),
        ("no. 21 4242-4242-4242-4242", "no. 21 [card]"),
        ("卡号378282246310005。", "卡号[card]。"),
        ("GB82 WEST 1234 5698 7654 32 is mine", "[iban] is mine"),
        ("de89370400440532013000", "[iban]"),
        ("+44 (0)20 7946 0958 or (415) 555-0132, 415.555.0132", "[phone] or [phone], [phone]"),
        ("020 7946 0958", "[phone]"),
        ("078-05-1120", "[ssn]"),
        ("203.0.113.7. And 2001:db8::1", "[ip_address]. And [ip_address]"),
    ],
)
def test_personal_data_is_found(text, redacted):
    assert without_personal_data(text, KINDS) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "4242 4242 4242 4241 and GB83 WEST 1234 5698 7654 32",
        "On 2024-03-01 at 12:30:45, order 1234567890 cost 1,299.00, or 0.4242424242424242",
        "npm i left-pad@1.3.0; std::vector; 999.1.1.1; 127.0.0.1",
        "The token is short, and sk-learn-is-a-library-for-python. max_tokens: 100000000",
    ],
)
def test_ordinary_text_is_left(text):
    assert without_secrets(without_personal_data(text, KINDS)) == text


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("AKIA" + "A1" * 8 + ", ghp_" + "a1" * 18, "[secret], [secret]"),
        ("Bearer " + "ab.1" * 6 + " ok", "Bearer [secret] ok"),
        ('{"api_key": "o9s8d7f6g5"}', '{"api_key": "[secret]"}'),
        ("postgresql://ann:pw@db/shop", "postgresql://ann:[secret]@db/shop"),
        ("a -----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- b", "a [secret] b"),
    ],
)
def test_secrets_are_found_once(text, redacted):
    assert without_secrets(text) == without_secrets(redacted) == redacted


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "1 ", "+1", "sk-", "eyJ-", "://a:", "token"])
def test_a_long_near_match_ends(unit):
    """In quadratic time, these would outlast the suite."""
    text = unit * 100_000
    assert without_secrets(without_personal_data(text, KINDS)) == text
