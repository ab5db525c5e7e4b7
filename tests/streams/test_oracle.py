"""A slice of the comparison that `python -m tests.streams.oracle` makes at full size."""

import pytest

from tests.streams import oracle


def test_the_check_and_the_plain_search_agree():
    results = oracle.outcomes(1_500)
    assert not any(oracle.disagreements(results).values())
    assert sum(not each.has_order for each in results) > 300
    assert sum(each.is_corrupted and each.has_order for each in results) > 300


@pytest.mark.parametrize(
    ("seed", "has_order"),
    [
        pytest.param(18626, False, id="a repeated PUT gives an old tail"),
        pytest.param(29061, False, id="a repeated PUT gives the tail from before a close"),
        pytest.param(36369, True, id="a fork names an offset before any answer has"),
    ],
)
def test_they_agree_on_a_rare_history(seed, has_order):
    outcome = oracle.compare(seed)
    assert (outcome.has_order, outcome.passes) == (has_order, has_order)
