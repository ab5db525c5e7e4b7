from collections import Counter
from random import Random

from benchmarks.steering import Unsteered
from wavetank.protocols.streams.places import places_in
from wavetank.search.catalog import select
from wavetank.search.runner import Runner
from wavetank.search.strategies.base import BLOCK
from wavetank.search.strategies.steering import Steering
from wavetank.sim.plan import Step

[POWER_LOSS] = select(["streams/power-loss"])


def test_places_are_named_by_what_came_before():
    fork = {"stream": "json-2", "source": "json-1"}
    story = [
        ("create", {}, "create"),
        *[("append", {}, "first append")] * 2,
        ("append", {}, None),
        ("read", {}, None),
        ("fork", fork, "fork"),
        ("write", {"stream": "json-2"}, "first append to a fork"),
        ("append", {"close": "true"}, "last append"),
        ("delete", {}, "delete of a source"),
        ("create", {}, "recreate"),
        ("produce", {}, "first append"),
        ("close", {}, "close"),
        ("delete", {"stream": "json-2"}, "delete"),
    ]
    steps = [Step("one", n, action, f"s{n}", more) for n, (action, more, _) in enumerate(story)]
    places = places_in(steps)
    assert [places.get(step.topic) for step in steps] == [place for *_, place in story]


def test_a_place_that_few_runs_have_is_aimed_at_about_as_often_as_one_that_all_have():
    runner = Runner(POWER_LOSS)
    steering, runs, aims = Steering(runner), Counter(), Counter()
    for seed in range(8 * BLOCK):
        steps = runner.generate(Random(seed))
        if targets := steering.targets(seed, steps):
            runs.update(set(runner.places(steps).values()))
            aims.update({aim.place for aim in targets.values()})
    assert runs["close"] < 0.6 * runs["create"]
    assert aims["close"] > 0.7 * aims["create"]


def test_more_faults_strike_the_rare_places_than_would_by_chance():
    def struck(runner):
        count = 0
        for seed in range(0, BLOCK, 2):
            plan = runner.run_seed(seed).plan
            places = places_in(plan.steps)
            outages = (each for each in plan.faults if each.kind in ("power-loss", "server-crash"))
            count += sum(each.at.partition(": ")[0] in places for each in outages)
        return count

    assert struck(Runner(POWER_LOSS)) > 2 * struck(Unsteered(POWER_LOSS))


def test_a_steered_seed_is_the_same_in_any_order_and_its_plan_replays_it():
    seeds = range(BLOCK - 4, BLOCK + 8, 2)
    forwards, backwards = Runner(POWER_LOSS), Runner(POWER_LOSS)
    trials = {seed: forwards.run_seed(seed) for seed in seeds}
    for seed in reversed(seeds):
        assert backwards.run_seed(seed).events == trials[seed].events
        assert backwards.run_plan(trials[seed].plan).digest() == trials[seed].digest()
