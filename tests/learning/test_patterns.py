import pytest

from stepwell.service.learning.report import normalise


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("No order A-1001, or 17.", "No order <id>, or <n>."),
        ("HTTP 429: wait 20", "HTTP 429: wait <n>"),
        ("Took 1.5s of 1,200 (-3)", "Took <n>s of <n> (<n>)"),
        ("run_0a1b2c and 7f3a9c\n are gone", "<id> and <id> are gone"),
        ("123e4567-e89b-12d3-a456-426614174000 at 2030-01-31T12:00:00Z", "<id> at <time>"),
        ("GET https://shop.test/a?b=1: ann@shop.test is unknown", "GET <url>: <email> is unknown"),
    ],
)
def test_particulars_are_normalised_away(message, pattern):
    assert normalise(message) == pattern
