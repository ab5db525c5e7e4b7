"""`--baseline`: a problem is fixed only if it was really tested again."""

import pytest

import wavetank
from tests.report.made_up import LOST, STUCK, TWICE, Bug, campaign_of
from tests.report.pages import words
from wavetank import plots
from wavetank.report.page.baseline import Comparison
from wavetank.search.found import Found
from wavetank.search.record import GateCheck

CRASHES, BURST = "offload/crashes", "offload/burst"
LOSS = Bug(LOST, "It is lost.", range(2), "a file is not synced")


@pytest.fixture
def compare(tmp_path):
    def run(before, now, **options):
        campaign_of(tmp_path / "old", before)
        campaign_of(tmp_path / "new", now, **options)
        return Comparison(wavetank.load(tmp_path / "new"), wavetank.load(tmp_path / "old"))

    return run


def details(entries):
    return " ".join(detail for entry in entries for detail in entry.details)


def test_the_page_leads_with_what_changed(compare):
    before = {CRASHES: [Bug(STUCK, "It stops.")], BURST: []}
    changed = compare(before, {CRASHES: [LOSS]})
    page = words(plots.overview(changed.new.result, changed.old.result))
    assert "Since the baseline: 1 newly failing, 1 fixed, 1 no longer tested." in page
    order = "Newly fails", "It is lost.", "Fixed", "It stops.", "No longer", BURST, "Next step"
    assert sorted(order, key=page.index) == list(order)


def test_a_pass_that_became_a_failure_is_new_and_an_old_failure_is_not(compare):
    again = LOSS._replace(headline="All is gone.")
    changed = compare({CRASHES: [LOSS], BURST: []}, {CRASHES: [again], BURST: [LOSS]})
    assert details(changed.newly_failing) == (
        f"{BURST}: its verdict was pass, and {LOST} held in 60 cases."
    )
    assert (len(changed.still_failing), changed.fixed, changed.unproved) == (1, [], [])


@pytest.mark.parametrize("seeds", [range(20), range(100, 140)], ids=["the same", "many others"])
def test_a_problem_is_fixed_if_enough_runs_held(compare, seeds):
    changed = compare({CRASHES: [LOSS]}, {CRASHES: []}, seeds=seeds)
    assert f"did not break in {len(seeds)} runs. It had broken in 2 of 20" in details(changed.fixed)
    assert changed.unproved == changed.untested == []


@pytest.mark.parametrize(
    ("now", "options", "why", "is_untested"),
    [
        ({BURST: []}, {}, f"{CRASHES} did not run", True),
        ({CRASHES: []}, {"seeds": range(100, 105)}, "5 runs may have missed it", False),
        ({CRASHES: [LOSS]}, {"allow": [LOST]}, f"{LOST} is waived", True),
        ({CRASHES: []}, {"lacking": [LOST]}, f"{LOST} is not exercised", True),
        ({CRASHES: []}, {"lacking": ["drop"]}, "no run had drop", True),
        ({CRASHES: []}, {"sets": ["appends=1"]}, "the test differs in appends", False),
        ({CRASHES: [Bug(LOST, "Other.", cause="b")]}, {}, f"{LOST} still breaks", False),
    ],
)
def test_a_problem_that_is_only_out_of_sight_is_not_fixed(compare, now, options, why, is_untested):
    changed = compare({CRASHES: [LOSS]}, now, **options)
    assert (changed.fixed, why in details(changed.unproved)) == ([], True)
    assert bool(changed.untested) == is_untested


def test_a_cause_whose_line_has_moved_is_the_same(compare):
    before, now = (Bug(TWICE, "Twice.", cause=f"fails at app.py:{line}") for line in (7, 12))
    changed = compare({CRASHES: [before]}, {CRASHES: [now]})
    assert (changed.newly_failing, changed.fixed, len(changed.still_failing)) == ([], [], 1)


@pytest.mark.parametrize(("verdict", "fixed"), [("pass", 1), ("inconclusive", 0), (None, 0)])
def test_a_pin_is_fixed_only_by_its_replay(tmp_path, verdict, fixed):
    [found] = campaign_of(tmp_path / "found", {CRASHES: [LOSS]}).found
    old, new = (campaign_of(tmp_path / name, {BURST: []}) for name in ("old", "new"))
    file = found.failure.save(tmp_path / "old/pins")
    old.broken_pins = [Found(found.failure, file, expected=False, pin="a.json")]
    old.checks = [GateCheck("pin", "a.json", "fail", LOSS.headline)]
    new.checks = [GateCheck("pin", "a.json", verdict, "it says so")] if verdict else []
    old.save(tmp_path / "old")
    new.save(tmp_path / "new")
    before, now = wavetank.load(tmp_path / "old"), wavetank.load(tmp_path / "new")
    changed = Comparison(now, before)
    assert (len(changed.fixed), len(changed.untested)) == (fixed, 1 - fixed)
    assert "pin a.json" in details(Comparison(before, now).newly_failing)
    assert "fail a.json It is lost. Problem 1" in words(plots.coverage(before))
