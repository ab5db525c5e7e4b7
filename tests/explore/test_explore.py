import json

import msgspec
import pytest

import wavetank
from wavetank import plots
from wavetank.search.catalog import customize, select
from wavetank.search.explore.search import Exploration, within_bound

pytestmark = pytest.mark.long

POLL_FALSE_EOF = {"server": "wavetank.protocols.streams.mutants.reads:PollFalseEof"}


def test_the_torn_read_is_found_with_one_deviation_and_drawn(cli):
    done = cli("explore", "offload/crashes", "--handlers", "original", "--json")
    result = json.loads(done.out)
    assert (done.status, result["violations"][0]["invariant"]) == (1, "history-is-prefix")
    loaded = wavetank.load("reports/latest")
    assert len(loaded.failures[0].plan.faults) == 1
    steps, counterexample = plots.state_graph(loaded).axes[0].collections
    assert len(steps.get_segments()) > len(counterexample.get_segments()) > 10


def test_a_bound_is_exhausted_or_inconclusive(cli):
    done = cli("explore", "offload/crashes", "--faults", 0, "--json")
    assert (done.status, json.loads(done.out)["exploration"]["exhausted"]) == (0, True)
    assert cli("explore", "offload/crashes", "--time", "1ms").status == 3
    assert "has no [explore] table" in cli("explore", "streams/readers").err


@pytest.mark.parametrize(
    ("name", "subjects", "bound"),
    [
        ("streams/producers", {}, {"delays": 1, "longest_delay_ms": 3}),
        ("streams/close", POLL_FALSE_EOF, {"faults": 0, "delays": 2}),
        ("offload/operator", {"handlers": "original"}, {"kinds": ("kill",), "longest_delay_ms": 1}),
    ],
)
def test_pruning_loses_no_outcome(name, subjects, bound):
    scenario, stated = within_bound(customize(select([name]), subjects)[0])

    def explore(prune):
        limits = msgspec.structs.replace(stated, **bound)
        exploration = Exploration(limits, prune=prune, goes_on=True)
        runs = list(exploration.runs(scenario, []))
        return len(runs), (exploration.orders, {rule for run in runs for rule in run.broken})

    (few, pruned), (many, plain) = explore(True), explore(False)
    assert (pruned, few < many) == (plain, True)
