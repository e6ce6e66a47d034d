import pytest

from stepwell.runs.entries import JournalEntry
from stepwell.service.retry import before_failure


def journal(text):
    """Each word is KEY:KIND, and ends in ! if it failed."""
    words = [word.split(":") for word in text.split()]
    failure = {"error": {"code": "model_down"}}
    return [
        JournalEntry(n, key, kind.rstrip("!"), failure if kind.endswith("!") else {}, {}, None)
        for n, (key, kind) in enumerate(words, 1)
    ]


@pytest.mark.parametrize(
    ("entries", "code", "kept"),
    [
        ("0:model 1:tool 2:model! 3:event", "model_down", "0 1"),
        ("0.0.0:model! 0.0.1:event 0.1.0:model 0.1.1:tool 1:abandon", "model_down", "0.1.0 0.1.1"),
        ("0:model! 1:tool 2:model!", "model_down", "0 1"),
        ("0:model! 1:model", None, "0 1"),
        ("0:model! 1:model", "strategy_error", ""),
        ("0:model 1:model", "invalid_output", "0"),
    ],
)
def test_a_retry_undoes_the_failure_but_never_a_finished_call(entries, code, kept):
    assert [line.key for line in before_failure(journal(entries), (), code)] == kept.split()


@pytest.mark.parametrize("entries", ["0:model! 1:model 2:tool", "0:model! 1:model"])
def test_nor_what_led_to_a_call_that_had_begun(entries):
    lines = journal(entries)
    assert before_failure(lines, {"2"}, "model_down", begun=["2"]) == lines[:2]
    assert before_failure(lines, {"2"}, "model_down") == []
