from random import Random

from wavetank.sim.choices import Chooser
from wavetank.sim.faults import DELAY, DROP, Fault

SITES = ["a", "b", "a", "c", "b", "a"] * 5


def walk(chooser):
    return [fault for site in SITES if (fault := chooser.choose((DELAY, DROP), site))]


def test_with_nothing_planned_nothing_goes_wrong():
    assert walk(Chooser()) == []


def test_removing_a_fault_leaves_the_others_where_they_were():
    drawn = walk(Chooser(rates={"delay": 0.2, "drop": 0.2}, random=Random(1)))
    assert len(drawn) > 3
    assert walk(Chooser(drawn[1:])) == drawn[1:]


def test_a_script_counts_the_sites_that_match_its_pattern():
    chooser = Chooser(script=[Fault("drop", "[bc]", nth=3), Fault("drop", "nowhere")])
    fired = walk(chooser)
    assert fired == [Fault("drop", "b", nth=2)]
    assert chooser.missed_cues(fired) == [Fault("drop", "nowhere")]


def test_draws_are_bounded():
    assert len(walk(Chooser(rates={"drop": 1}, most_draws=4))) == 4
