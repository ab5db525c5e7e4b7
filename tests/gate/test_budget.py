"""The default gate gives fresh seeds to a scenario for as long as they reach new situations."""

import pytest

from wavetank.gate.budget import GateBudget
from wavetank.search.campaign import run_campaign
from wavetank.search.catalog import select
from wavetank.search.source import Source
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey

SCENARIO = select(["streams/close"])[0].with_changes(seeds=100, require=("fork-created",))


class Marking(Source):
    """Its nth run has the marks that a function gives."""

    def __init__(self, marks_of):
        super().__init__()
        self.marks_of = marks_of

    def survey(self, scenario):
        return Survey()

    def runs(self, scenario, seeds):
        for number, seed in enumerate(seeds, 1):
            marks = frozenset(self.marks_of(number))
            yield RunSummary(seed, b"digest", operations=1, succeeded=1, marks=marks)


def runs_of(marks_of, folder, **budget):
    campaign = run_campaign([SCENARIO], GateBudget(1000, **budget), folder, None, Marking(marks_of))
    return campaign.results[0].runs


@pytest.mark.parametrize(
    ("marks_of", "runs"),
    [
        (lambda n: ["fork-created"], 132),
        (lambda n: ["fork-created", f"new {min(n, 150)}"], 182),
        (lambda n: ["fork-created", f"new {n}"], 300),
        (lambda n: {1: ["a"], 2: ["b"], 120: ["a", "b"]}.get(n, ["fork-created"]), 152),
        (lambda n: ["fork-created"] if n == 250 else [], 282),
    ],
    ids=["nothing new", "new for a while", "always new", "a new pair", "a late required mark"],
)
def test_a_scenario_ends_32_fresh_runs_after_its_last_news(marks_of, runs, tmp_path):
    assert runs_of(marks_of, tmp_path) == runs


def test_a_stated_number_of_seeds_is_run_whole(tmp_path):
    assert runs_of(lambda n: ["fork-created"], tmp_path, seeds=400) == 400


def test_shards_share_twice_the_scenarios_seeds(tmp_path):
    shares = [runs_of(lambda n: ["fork-created"], tmp_path, shard=i, shards=2) for i in (0, 1)]
    assert sum(shares) == 200
