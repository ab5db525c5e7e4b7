"""A slice of the comparison that `python -m tests.streams.oracle` makes at full size."""

from tests.streams import oracle


def test_the_check_and_the_plain_search_agree():
    results = oracle.outcomes(1_500)
    assert not any(oracle.disagreements(results).values())
    assert sum(not each.has_order for each in results) > 300
    assert sum(each.is_corrupted and each.has_order for each in results) > 300
