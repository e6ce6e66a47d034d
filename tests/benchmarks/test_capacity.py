import pytest

from tests.benchmarks import capacity


def test_the_page_has_what_its_measurements_come_to():
    page, run = capacity.PAGE.read_text(), capacity.measured()
    assert capacity.limits_table(run) in page
    assert capacity.bill_table(run) in page


def test_no_stack_takes_more_than_the_most_concurrency():
    with pytest.raises(ValueError, match="less than or equal to 2500"):
        capacity.caps(capacity.MOST_CONCURRENCY + 1)
