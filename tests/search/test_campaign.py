import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import wavetank_json
from wavetank.errors import BadInput
from wavetank.search.campaign import Budget, Progress, run_campaign
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank.search.shrink import Shrinker
from wavetank.search.source import run_seeds

pytestmark = pytest.mark.long

SUBJECTS = Path(__file__).with_name("subjects.py")


def crashes(handlers="hardened", **changes):
    [scenario] = customize(select(["offload/crashes"]), {"handlers": handlers})
    return scenario.with_changes(**changes)


@pytest.mark.parametrize(
    "what",
    [
        ["offload/crashes", "offload/operator", "restate", "streams", "sessions", "pipeline"],
        ["offload/crashes", "offload/operator", "--handlers", f"{SUBJECTS}:Parallel"],
    ],
    ids=["stock scenarios", "parallel runs and sleeps"],
)
def test_the_digest_ignores_the_process_the_hash_seed_and_the_jobs(what, tmp_path):
    def digest(hash_seed, jobs, seed=0):
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        arguments = [*what, "--seeds", 2, "--seed", seed, "--jobs", jobs]
        return wavetank_json("run", *arguments, cwd=tmp_path, env=env)[1]["digest"]

    assert digest("1", 1) == digest("2", 3) != digest("1", 1, seed=2)


@pytest.mark.parametrize("strategy", ["swarm", "pct", "guided"])
@pytest.mark.parametrize("name", ["offload/crashes", "streams/readers", "sessions/copy"])
def test_a_seed_is_the_same_alone_and_its_plan_replays_it(name, strategy):
    scenario = select([name])[0].with_changes(strategy=strategy)
    runner = Runner(scenario)
    trials = [runner.run_seed(seed) for seed in range(12)]
    assert any(trial.plan.faults for trial in trials)
    assert Runner(scenario).run_seed(11).events == trials[11].events
    for trial in trials:
        # A replay adds code and values to its events, which the digest leaves out.
        assert runner.run_plan(trial.plan).digest() == trial.digest()


def test_shrinking_drops_operations_and_faults():
    runner = Runner(crashes("original"))
    failing = next(t for t in map(runner.run_seed, range(500)) if t.violation("history-is-prefix"))
    small = Shrinker(runner, failing, "history-is-prefix").shrink()
    assert small.violation("history-is-prefix")
    assert len(small.plan.steps) <= 11 < len(failing.plan.steps)
    assert len(small.plan.faults) <= 1


@pytest.mark.parametrize(
    ("scenario", "doubt"),
    [
        (crashes(f"{SUBJECTS}:Nondeterministic"), "not deterministic"),
        (crashes(faults={}), "no run reached"),
        (crashes(script=[{"fault": "kill", "at": "nowhere"}]), 'kill at "nowhere" never struck'),
    ],
)
def test_a_campaign_that_proves_too_little_is_inconclusive(scenario, doubt, tmp_path):
    [result] = run_campaign([scenario], Budget(seeds=3), tmp_path).results
    assert result.verdict == "inconclusive"
    assert doubt in " ".join(result.doubts)


def test_an_expected_violation_must_occur(tmp_path):
    scenario = crashes(expect=["no-lost-message"], seeds=3)
    campaign = run_campaign([scenario], Budget(seeds=3), tmp_path)
    assert campaign.verdict == "fail"
    assert campaign.results[0].absent == ["no-lost-message"]


def test_a_worker_that_dies_costs_one_run():
    runs = list(run_seeds(crashes(f"{SUBJECTS}:Exits"), range(8), 2))
    assert [run.seed for run in runs] == list(range(8))
    sound, lost = sorted({run.problem for run in runs})
    assert (sound, lost.endswith("ends its worker (exit status 7): os._exit(7)")) == ("", True)


def test_an_unsupported_feature_is_named(tmp_path):
    with pytest.raises(BadInput, match="no scopes"):
        run_campaign([crashes(f"{SUBJECTS}:Scoped")], Budget(seeds=1), tmp_path)


def test_ctrl_c_between_two_scenarios_keeps_the_first(tmp_path):
    class Impatient(Progress):
        def ended(self, result):
            raise KeyboardInterrupt

    campaign = run_campaign([crashes(), crashes()], Budget(seeds=1), tmp_path, Impatient())
    assert (campaign.interrupted, [each.runs for each in campaign.results]) == (True, [1])


def test_ctrl_c_keeps_what_was_found(tmp_path):
    scenarios = ["findings/04-stuck-reservation", "offload/crashes"]
    command = [sys.executable, "-um", "wavetank", "run", *scenarios, "--seeds", "100000"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        # A shell starts a background job with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline().startswith("Testing")
            assert process.stdout.readline().startswith("PASS findings/04")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 3
        finally:
            process.kill()
    assert '"interrupted": true' in (tmp_path / "reports/latest/result.json").read_text()
    assert list(tmp_path.glob("reports/latest/*/hot-state-bounded-0.json"))
