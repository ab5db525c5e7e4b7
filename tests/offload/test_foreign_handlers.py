"""A user's offload gets every check that can be seen from outside."""

import json
from pathlib import Path

import pytest

from wavetank.errors import BadInput
from wavetank.protocols.offload import profile
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner

pytestmark = pytest.mark.long

FOREIGN = Path(__file__).with_name("foreign.py")


def runner_for(name, scenario):
    return Runner(customize(select([f"offload/{scenario}"]), {"handlers": f"{FOREIGN}:{name}"})[0])


def run(cli, name, scenario, *options):
    done = cli("run", f"offload/{scenario}", "--handlers", f"{FOREIGN}:{name}", "--json", *options)
    return done.status, json.loads(done.out)["scenarios"][0]


@pytest.mark.parametrize(
    ("name", "scenario", "invariant"),
    [
        ("refusing", "crashes", "fails-only-for-cause"),
        ("early_commit", "crashes", "archive-before-reclaim"),
        ("early_commit_zipped", "crashes", "archive-before-reclaim"),
        ("early_commit_large", "crashes", "archive-before-reclaim"),
        ("blind_commit", "crashes", "archive-before-reclaim"),
        ("in_place", "operator", "archive-before-reclaim"),
        ("late_name", "crashes", "archive-immutable"),
        ("reads_twice", "crashes", "history-is-prefix"),
        ("inline", "slow-archive", "append-never-waits-for-archive"),
        ("busy_flag", "operator", "hot-state-bounded"),
        ("never_commits", "crashes", "hot-state-bounded"),
        ("swallowing", "object-store", "archive-before-reclaim"),
        ("forgetful", "crashes", "no-lost-message"),
    ],
)
def test_a_bug_is_found_within_100_seeds(name, scenario, invariant):
    trials = map(runner_for(name, scenario).run_seed, range(100))
    assert any(trial.violation(invariant) for trial in trials)


@pytest.mark.parametrize(
    ("name", "headline", "evidence"),
    [
        ("raising", "Chat.append fails at each attempt", ["KeyError('author')", "raise KeyError"]),
        ("stamping", "Each replay of Chat.append differs", ['has: set "at", value', "time.time()"]),
    ],
)
def test_a_call_that_never_ends_is_told_with_its_cause(name, headline, evidence):
    violation = runner_for(name, "crashes").run_seed(0).violation("eventually-delivered")
    assert violation.headline.startswith(headline)
    assert [text for text in evidence if text not in violation.evidence] == []


@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        ("sound", "slow-archive"),
        ("zipped", "operator"),
        ("large", "crashes"),
        ("uploading", "object-store"),
    ],
)
def test_sound_handlers_pass_with_their_archive_judged(cli, name, scenario):
    status, result = run(cli, name, scenario, "--seeds", 40)
    assert (status, result["doubts"]) == (0, [])
    states = {name: check["state"] for name, check in result["checks"].items()}
    inside = "archive-before-reclaim", "archive-immutable", "hot-state-bounded"
    assert [states[name] for name in inside] == ["held"] * 3
    assert states["sealed-reservation"] == "not checked"
    assert result["marks"]["offload-committed"] > 20, "the faults must meet the offload"


def test_other_names_and_message_types_take_a_few_declared_lines(cli):
    status, result = run(cli, "declared", "crashes", "--seeds", 30)
    assert (status, result["checks"]["no-lost-message"]["state"]) == (0, "held")
    assert "never offload" in result["checks"]["hot-state-bounded"]["reason"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("undeclared", "append="),
        ("names_alone", "message=lambda"),
        ("no_rebuild", "rebuild=lambda"),
    ],
)
def test_what_is_not_declared_is_asked_for(monkeypatch, name, advice):
    monkeypatch.setattr(profile, "FEW_MESSAGES", 20)
    with pytest.raises(BadInput, match=advice):
        runner_for(name, "crashes").survey()


def test_an_offload_that_never_comes_cannot_pass(monkeypatch):
    monkeypatch.setattr(profile, "MOST_MESSAGES", 100)
    problem = runner_for("never_sends", "crashes").run_seed(0).problem
    assert "nothing left hot state in 100 appends" in problem
    assert "offloads_by" in problem


def test_a_lost_page_is_told_as_lost_and_not_as_a_call_that_never_ends():
    trials = map(runner_for("swallowing", "object-store").run_seed, range(100))
    trial = next(each for each in trials if len(each.findings.violations) > 1)
    broken = {each.invariant: each for each in trial.findings.violations}
    assert broken.keys() == {"archive-before-reclaim", "no-lost-message"}
    lost = broken["no-lost-message"]
    assert lost.headline.endswith("was acknowledged, and the archive does not have it.")
    assert [name.split()[0] for name in lost.witnesses] == ["append", "history"]
