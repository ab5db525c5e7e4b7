"""The private names of SimPy that the clock relies on. A new SimPy must pass these."""

import pytest
import simpy
from simpy.core import EmptySchedule
from simpy.events import NORMAL

from wavetank.sim.clock import Clock


def test_now_is_kept_in_its_private_name():
    environment = simpy.Environment(initial_time=7)
    assert environment._now == environment.now == 7


def test_the_queue_holds_a_time_a_priority_a_count_and_an_event():
    environment = simpy.Environment()
    first, second = environment.timeout(5), environment.timeout(5)
    assert environment._queue == [(5, NORMAL, 0, first), (5, NORMAL, 1, second)]
    assert next(environment._eid) == 2


def test_a_step_raises_unless_the_event_is_ok():
    event = simpy.Environment().event().fail(KeyError())
    assert event._ok is False
    with pytest.raises(KeyError):
        event.env.step()


def test_our_calls_and_simpys_own_events_share_one_order():
    clock, order = Clock(), []
    clock.after(5, order.append, "first")
    clock.timeout(5).callbacks.append(lambda _: order.append("second"))
    clock.after(5, order.append, "third")
    clock.after(2, order.append, "sooner")
    clock.run()
    assert (order, clock.now_us, clock.now) == (["sooner", "first", "second", "third"], 5, 5)
    with pytest.raises(EmptySchedule):
        clock.step()
