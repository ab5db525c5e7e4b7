import pytest

from wavetank.catalog import customize, select
from wavetank.mutants import MUTANTS
from wavetank.search.runner import Runner
from wavetank.workloads import WORKLOADS


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_random_search_catches(mutant):
    [scenario] = customize(select([mutant.scenario]), {mutant.role: mutant.subject})
    assert not scenario.script
    runner = Runner(scenario)
    assert any(runner.run_seed(seed).violation(mutant.breaks) for seed in range(1500))


def test_every_invariant_has_a_mutant():
    broken = {
        rule
        for mutant in MUTANTS.values()
        for rule in select([mutant.scenario])[0].workload.invariants
        if rule.name == mutant.breaks
    }
    ours = [workload for name, workload in WORKLOADS.items() if name != "custom"]
    assert {rule for workload in ours for rule in workload.invariants} == broken
