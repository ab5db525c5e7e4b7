"""What ends the search of a scenario, and what does not. The runs here are made up."""

import pytest

from wavetank.errors import BadInput
from wavetank.gate.budget import GateBudget
from wavetank.search import deadline
from wavetank.search.campaign import Budget, Progress, Source, run_campaign
from wavetank.search.catalog import customize, select
from wavetank.search.distinct import MOST_KINDS, kind_of
from wavetank.search.failure import Failure
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey
from wavetank.sim.plan import Plan

[CRASHES] = select(["offload/crashes"])
LOST, TWICE = "no-lost-message", "no-duplicate-message"


class Scripted(Source):
    """Each entry is what a run breaks, or its problem, or an exception to raise."""

    def __init__(self, *script, survey=Survey(), shrunk=lambda headline: headline):  # noqa: B008
        self.script, self._survey, self._shrunk = script, survey, shrunk

    def survey(self, scenario):
        return self._survey

    def runs(self, scenario, seeds):
        for seed, entry in enumerate(self.script):
            if isinstance(entry, Exception):
                raise entry
            if isinstance(entry, str):
                yield RunSummary(seed, problem=entry)
            else:
                yield RunSummary(seed, b"trace", 1, 1, broken=entry)

    def explain(self, scenario, run, invariant, keep):
        told = {"headline": self._shrunk(run.broken[invariant]), "evidence": "", "story": []}
        rest = {"digest": "", "definition": {}, "plan": Plan(run.seed, [], [])}
        keep(Failure(scenario=scenario.name, invariant=invariant, **told, **rest))


def search(source, out, budget=Budget(), progress=None):  # noqa: B008
    return run_campaign([CRASHES], budget, out, progress, source).results[0]


def found(result):
    return [(each.failure.invariant, each.failure.plan.seed, each.count) for each in result.found]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('"m3" is there 2 times.', '"a \\" b" is there 13 times.', True),
        ("append m1 ended, so /s/a is back.", "append m22 ended, so /other is back.", True),
        ('[1, "x"] was lost.', '{"a": null} was lost.', True),
        ("A reader's b'abc' is lost.", "A reader's b'x y' is lost.", True),
        ('A reader skips "m3".', 'A reader gets "m3" twice.', False),
    ],
)
def test_a_kind_ignores_names_numbers_and_quoted_values(one, other, same):
    assert (kind_of(LOST, one) == kind_of(LOST, other)) == same
    assert kind_of(LOST, one) != kind_of(TWICE, one)


def test_each_distinct_violation_is_told_at_once_and_counted(tmp_path):
    class Listening(Progress):
        def ran(self):
            heard.append("ran")

        def found(self, found):
            heard.append(found.failure.invariant)

    heard = []
    source = Scripted(
        {LOST: "m1 is lost"}, {}, {LOST: "m2 is lost", TWICE: "again"}, {LOST: "all is gone"}
    )
    result = search(source, tmp_path, progress=Listening())
    assert found(result) == [(LOST, 0, 2), (TWICE, 2, 1), (LOST, 3, 1)]
    assert heard == ["ran", LOST, "ran", "ran", TWICE, "ran", LOST]


def test_kinds_are_capped_and_those_that_shrink_alike_are_one(tmp_path):
    script = [{LOST: word} for word in "abcdeb"]
    capped = found(search(Scripted(*script), tmp_path))
    assert (len(capped), [count for *_, count in capped]) == (MOST_KINDS, [3, 2, 1])
    assert found(search(Scripted(*script, shrunk=lambda _: "one"), tmp_path)) == [(LOST, 0, 6)]


def test_a_skipped_scenario_makes_no_run(tmp_path):
    result = search(Scripted({}, survey=Survey(skipped="it has no disk")), tmp_path)
    assert (result.runs, result.survey.skipped) == (0, "it has no disk")


def test_a_few_lost_runs_end_a_scenario(tmp_path):
    result = search(Scripted(*["it died", {}] * 100), tmp_path)
    assert (result.runs, result.verdict) == (5, "inconclusive")


def test_a_refusal_does_not_hide_an_earlier_violation(tmp_path):
    result = search(Scripted({LOST: "lost"}, BadInput("it blocks")), tmp_path)
    assert (result.verdict, result.problems) == ("fail", ["it blocks"])


def test_the_time_cuts_fixed_seeds_and_scenarios_and_says_so(tmp_path):
    budget = GateBudget(1000, seconds=1e-9)
    first, second = run_campaign([CRASHES] * 2, budget, tmp_path, source=Scripted({}, {})).results
    assert (first.runs, first.verdict) == (1, "inconclusive")
    assert f"{CRASHES.document.seeds - 1} of its fixed seeds" in first.cut_short
    assert (second.runs, second.problems) == (0, ["the time ran out before its first run"])


def test_a_failure_is_kept_though_no_time_is_left_to_shrink_it():
    [scenario] = customize([CRASHES], {"handlers": "original"})
    source, kept = Source(), []
    run = next(run for run in source.runs(scenario, range(500)) if run.broken)
    with deadline.within(-60):
        source.explain(scenario, run, next(iter(run.broken)), kept.append)
        with pytest.raises(deadline.OutOfTime):
            source.survey(scenario)
    assert [failure.plan.seed for failure in kept] == [run.seed]
