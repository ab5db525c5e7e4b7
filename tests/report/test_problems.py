"""Which violations are one problem, and that the page, the summary and the terminal agree."""

import re

import pytest

import wavetank
from tests.report.made_up import LOST, STUCK, TWICE, Bug, campaign_of
from tests.report.pages import words
from wavetank import plots
from wavetank.gate import ci
from wavetank.search import problems
from wavetank.search.record import Record
from wavetank.search.text import printable

CRASHES, BURST, OPERATOR = "offload/crashes", "offload/burst", "offload/operator"


def grouped(campaign):
    """For each problem, its sightings."""
    distinct = problems.problems_of(Record.of(campaign.to_json()))
    return [[(each.scenario, each.invariant) for each in one.sightings] for one in distinct]


def test_one_cause_is_one_problem_told_by_its_worst_and_shortest_story(tmp_path):
    bugs = {
        CRASHES: [Bug(STUCK, "It stops.", range(5), "killed", steps=1)],
        BURST: [Bug(LOST, '"m1" is lost.', range(2), "killed", steps=9)],
        OPERATOR: [Bug(LOST, '"m7" is lost.', range(4), "killed", steps=4)],
    }
    campaign = campaign_of(tmp_path, bugs)
    assert grouped(campaign) == [[(OPERATOR, LOST), (BURST, LOST), (CRASHES, STUCK)]]
    assert "Seen in 11 runs of 3 scenarios" in words(plots.overview(wavetank.load(tmp_path)))
    told = words(plots.problems(wavetank.load(tmp_path)))
    assert f'{BURST}, 2 runs: "m1" is lost.' in told
    assert told.count("wavetank replay") == 3


@pytest.mark.parametrize(
    ("one", "other", "count"),
    [
        (Bug(LOST, '"m1" is lost.'), Bug(LOST, '"m22" is lost.'), 1),
        (Bug(LOST, "It is lost.", cause="a"), Bug(LOST, "It is lost.", cause="b"), 2),
        (Bug(LOST, "It is lost.", cause="a"), Bug(LOST, "It is lost."), 2),
        (Bug(LOST, "It is lost."), Bug(LOST, "All is gone."), 2),
        (Bug(LOST, "It is wrong."), Bug(TWICE, "It is wrong."), 2),
    ],
)
def test_different_bugs_stay_apart(tmp_path, one, other, count):
    assert len(grouped(campaign_of(tmp_path, {CRASHES: [one], BURST: [other]}))) == count
    told = words(plots.problems(wavetank.load(tmp_path)))
    assert ("they may be different bugs" in told) == (count == 1)


def test_one_cause_in_different_code_is_two_problems(tmp_path):
    def other_code(scenario):
        return scenario.with_subjects({"handlers": "original"} if scenario.name == BURST else {})

    bug = Bug(LOST, "It is lost.", cause="a file is not synced")
    campaign = campaign_of(tmp_path, {CRASHES: [bug], BURST: [bug]}, change=other_code)
    assert len(grouped(campaign)) == 2


def test_a_run_that_breaks_two_rules_is_not_counted_twice(tmp_path):
    bugs = [Bug(LOST, "Lost.", range(7), "a"), Bug(TWICE, "Twice.", range(3), "a")]
    [problem] = problems.problems_of(Record.of(campaign_of(tmp_path, {CRASHES: bugs}).to_json()))
    assert problem.extent == f"at least 7 runs of {CRASHES}"


def test_every_output_has_the_same_problems_worst_first(tmp_path):
    bugs = {
        CRASHES: [Bug(STUCK, "It stops.", range(20)), Bug(LOST, "A rare loss.", range(3, 4))],
        BURST: [Bug(TWICE, "It repeats.", range(9)), Bug(LOST, "A common loss.", range(2, 9))],
    }
    campaign = campaign_of(tmp_path, bugs)
    result = wavetank.load(tmp_path)
    page = words(plots.overview(result))
    for output in page, ci.markdown(campaign), "\n".join(problems.lines(result.record)):
        listed = output.partition("4 problems, worst first")[2]
        headlines = re.findall(r"A \w+ loss|It stops|It repeats", listed)
        assert headlines[:4] == ["A common loss", "A rare loss", "It repeats", "It stops"]


def test_a_kind_that_was_not_shrunk_is_named_everywhere(tmp_path):
    kinds = [Bug(LOST, f"Kind {word}.", range(n * 2, n * 2 + 2)) for n, word in enumerate("abcd")]
    campaign = campaign_of(tmp_path, {CRASHES: kinds})
    result = wavetank.load(tmp_path)
    assert [each.runs for each in result.record.violations] == [2, 2, 2]
    assert f"Kind d. {LOST}, in 2 runs, first at seed 6" in words(plots.overview(result))
    assert "With no story, in 2 runs from seed 6: Kind d." in words(plots.scenarios(result))
    assert "2 runs with no story, from seed 6" in ci.markdown(campaign)
    assert "1 more kind of violation" in list(problems.lines(result.record))[-1]


def test_the_page_tells_the_steps_and_words_of_the_terminal(nasty):
    result = wavetank.load(nasty)
    told = words(plots.problems(result))
    for failure in result.failures:
        plain = printable(failure.render()).split("\n")[1:]
        pieces = [piece.strip() for line in plain for piece in re.split(r"  +|\^ ", line)]
        stated = {failure.rule, failure.source}  # in which backticks mark code
        for piece in set(pieces) - {"", "<- fault", "rule", "source", *stated}:
            assert piece in told
        assert all(each.replace("`", "") in told for each in stated)
