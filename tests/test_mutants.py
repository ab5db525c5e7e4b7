import inspect
import json
import re
import tomllib
from itertools import chain
from pathlib import Path

import pytest

from docs.tables import stated_in
from tests.stories.causality import lines_before_their_causes, untold_faults
from wavetank.gate import power
from wavetank.protocols.mutants import MUTANTS
from wavetank.protocols.stock import WORKLOADS
from wavetank.search.catalog import choose, customize, select
from wavetank.search.failure import Failure
from wavetank.search.outline import outline_of
from wavetank.search.runner import Runner
from wavetank.search.subjects import load_subject
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey
from wavetank_model.verdict import Rule

pytestmark = pytest.mark.long

TESTS = Path(__file__).parent
DAMAGES = tomllib.loads((TESTS / "stories/damages.toml").read_text("utf-8"))


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_random_search_catches_it_and_its_story_tells_the_damage(mutant):
    [scenario] = customize(select([mutant.scenario]), {mutant.role: mutant.subject})
    assert not scenario.script
    runner = Runner(scenario)
    trials = map(runner.run_seed, range(1500))
    first = next(trial for trial in trials if trial.findings.violations)
    assert first.plan.seed < scenario.document.seeds, "the gate's fixed seeds must catch it"
    fitting = next(trial for trial in chain([first], trials) if violations_of(mutant, trial))
    trial = runner.run_plan(fitting.plan)
    for violation in *first.findings.violations, violations_of(mutant, trial)[0]:
        expected, got, _ = violation.contrast
        assert "" != expected != got != ""
        assert violation.witnesses
    trial.findings.violations.insert(0, violations_of(mutant, trial)[0])
    failure = Failure.of(scenario, trial, mutant.breaks)
    story = failure.render().partition("\n")[2].partition("\n     rule  ")[0]
    assert (lines_before_their_causes(failure), untold_faults(failure)) == ([], []), story
    assert re.search(DAMAGES[mutant.name], story, re.DOTALL), story
    assert str(TESTS.parent) not in story


def violations_of(mutant, trial):
    own = [each for each in trial.findings.violations if each.invariant == mutant.breaks]
    return [each for each in own if mutant.rule in ("", each.rule)]


def test_every_invariant_has_a_mutant():
    broken = {
        rule
        for mutant in MUTANTS.values()
        for rule in select([mutant.scenario])[0].workload.invariants
        if rule.name == mutant.breaks
    }
    ours = [outline_of(name) for name in WORKLOADS if not name.startswith("custom")]
    assert {rule for workload in ours for rule in workload.invariants} == broken


@pytest.mark.parametrize("module", ["streams.rules", "streams.client_rules", "sessions.rules"])
def test_every_rule_has_a_mutant(module):
    stated = {each.name for each in stated_in(module) if isinstance(each, Rule)}
    assert stated
    assert stated - {mutant.rule for mutant in MUTANTS.values()} == set()


def test_the_command_reports_each_catch_and_fails_on_a_survivor(cli):
    [catch] = json.loads(cli("mutants", "poll-false-eof", "--json").out)["mutants"]
    assert (catch["gate"]["caught"], catch["gate"]["invariant"]) == (True, "true-eof")
    assert (catch["caught"], catch["invariant"], catch["steps"] <= 12) == (True, "true-eof", True)
    assert cli("replay", catch["file"]).status == 1
    assert cli("mutants", "torn-read", "--time", "0.001ms").status == 1
    assert "did you mean" in cli("mutants", "torn-reed").err


def test_a_survivor_of_the_gate_alone_fails_the_command(cli, monkeypatch):
    monkeypatch.setattr(power, "try_gate", lambda *_: power.GateCatch(False, 9))
    done = cli("mutants", "stuck-reservation")
    assert (done.status, "1 of 1 caught" in done.out, "0 of 1 caught" in done.out) == (
        1,
        True,
        True,
    )


def test_the_gate_gets_a_plain_factory_and_chooses_the_scenarios_and_seeds():
    class Blind:
        def survey(self, scenario):
            return Survey()

        def runs(self, scenario, seeds):
            tried.append(scenario)
            return (RunSummary(seed) for seed in seeds)

    tried = []
    catch = power.try_gate(MUTANTS["torn-read"], 0, Blind())
    assert [s.name for s in tried] == [s.name for s in choose([], {"handlers": "mine.py:chat"})]
    runs = [min(each.document.seeds + 32, each.document.max_seeds) for each in tried]
    assert catch == power.GateCatch(False, sum(runs))
    factory = load_subject(tried[0].subject_names["handlers"], {}, "handlers")
    assert inspect.isfunction(factory)
