"""The search finds an order within its steps, though many requests went unanswered."""

import pytest

from tests.streams.by_hand import get, post, put
from wavetank_model.streams.check import Checker
from wavetank_model.streams.history import Declared, Exchange
from wavetank_model.streams.machine.search import Found, Stuck, search
from wavetank_model.streams.settling import MOST_STEPS


def searched(calls):
    history = [
        Exchange(name=f"call {i}", start=i, end=i + 0.5, **each) for i, each in enumerate(calls)
    ]
    context = Checker(history, Declared()).context
    return search(context.calls, context, MOST_STEPS)


def test_unanswered_appends_that_no_read_shows_do_not_use_up_the_steps():
    lost = [post(b"lost %d;" % number, None) for number in range(30)]
    result = searched([put(), *lost, post(b"a;", None), post(b"b;", 204, 2), get(b"a;b;", 2)])
    assert isinstance(result, Found)


@pytest.mark.parametrize(("copies", "outcome"), [(1, Found), (25, Found), (26, Stuck)])
def test_each_unanswered_try_of_an_append_may_land_once(copies, outcome):
    tries = [post(b"a;", None)] * 25
    assert isinstance(searched([put(), *tries, get(b"a;" * copies, copies)]), outcome)
