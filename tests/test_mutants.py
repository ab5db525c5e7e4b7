import json
from itertools import chain

import pytest

from wavetank.protocols.mutants import MUTANTS
from wavetank.protocols.stock import WORKLOADS
from wavetank.search.catalog import customize, select
from wavetank.search.outline import outline_of
from wavetank.search.runner import Runner


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_random_search_catches(mutant):
    [scenario] = customize(select([mutant.scenario]), {mutant.role: mutant.subject})
    assert not scenario.script
    runner = Runner(scenario)
    trials = map(runner.run_seed, range(1500))
    first = next(trial for trial in trials if trial.findings.violations)
    assert first.plan.seed < scenario.document.seeds, "the gate's fixed seeds must catch it"
    assert any(trial.violation(mutant.breaks) for trial in chain([first], trials))


def test_every_invariant_has_a_mutant():
    broken = {
        rule
        for mutant in MUTANTS.values()
        for rule in select([mutant.scenario])[0].workload.invariants
        if rule.name == mutant.breaks
    }
    ours = [outline_of(name) for name in WORKLOADS if name != "custom"]
    assert {rule for workload in ours for rule in workload.invariants} == broken


def test_the_command_reports_each_catch_and_fails_on_a_survivor(cli):
    [catch] = json.loads(cli("mutants", "poll-false-eof", "--json").out)["mutants"]
    assert (catch["caught"], catch["invariant"], catch["steps"] <= 12) == (True, "true-eof", True)
    assert cli("replay", catch["file"]).status == 1
    assert cli("mutants", "torn-read", "--time", "0.001ms").status == 1
    assert "did you mean" in cli("mutants", "torn-reed").err
