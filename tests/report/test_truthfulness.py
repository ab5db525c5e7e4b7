"""The page says what is true of its own run, and nothing else."""

import shutil
import subprocess
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

import wavetank
from tests.report.made_up import LOST, TWICE, Bug, campaign_of
from tests.report.pages import page_of, words
from tests.support import EXAMPLES
from wavetank import plots
from wavetank.cli.recording import as_recorded
from wavetank.gate import ci
from wavetank.search.survey import Survey

CRASHES, TORN = "offload/crashes", "findings/01-torn-read"


def opening(folder):
    return words(plots.overview(wavetank.load(folder)))


def test_it_opens_with_the_code_the_commit_the_seed_and_the_date(tmp_path, monkeypatch):
    def git(*arguments):
        who = "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"
        return subprocess.check_output(["git", *who, *arguments], text=True)

    def facts():
        campaign_of("out", {CRASHES: []}, range(7, 9))
        return opening("out")

    monkeypatch.chdir(tmp_path)
    for name in "GITHUB_SHA", "CI_COMMIT_SHA":
        monkeypatch.delenv(name, raising=False)
    assert "Commit none: wavetank ran outside a Git repository" in facts()
    Path("a.py").write_text("")
    for command in ["init", "-q"], ["add", "a.py"], ["commit", "-qm", "one"]:
        git(*command)
    began, clean, ended = datetime.now(UTC), facts(), datetime.now(UTC)
    assert "Under test handlers hardened (built into wavetank)" in clean
    assert f"Commit {git('rev-parse', 'HEAD')[:12]} (" in clean
    assert "Seed from 7 " in clean
    assert any(f"Date {moment.date()}" in clean for moment in (began, ended))
    Path("a.py").write_text("changed")
    assert "with uncommitted changes" in facts()


def test_the_recorded_command_has_no_secret_and_does_not_depend_on_the_division_of_work():
    typed = ["live", "--header", "A: secret", "--start=KEY=secret ./a", "--jobs=2", "--out", "x"]
    recorded = as_recorded([*typed, "--json", "--set", "a=b c"])
    assert recorded == "wavetank live --header HIDDEN --start HIDDEN --set 'a=b c'"


def test_a_pass_does_not_vouch_for_code_that_showed_its_known_bug(tmp_path):
    known = {TORN: [Bug("history-is-prefix", "It skips.")]}
    campaign = campaign_of(tmp_path, {CRASHES: []} | known)
    assert ("PASS" in opening(tmp_path), "original" in opening(tmp_path)) == (True, False)
    assert "Under test: handlers hardened." in ci.markdown(campaign)
    assert "Found as expected, in 1 run: It skips." in words(
        plots.scenarios(wavetank.load(tmp_path))
    )
    campaign_of(tmp_path, known)
    assert "That does not make this code sound" in opening(tmp_path)
    campaign_of(tmp_path, {TORN: []})
    assert f"{TORN} should break history-is-prefix, and did not" in opening(tmp_path)


def test_a_section_gives_each_invariant_fault_and_mark_its_state(tmp_path):
    survey = Survey({"backlog-drains": "it has no backlog", "drop": "it has no network"})
    lacking = "backlog-drains", "drop", "sealed-reservation", "retry-met-result"
    bugs = {CRASHES: [Bug(LOST, "Lost.", range(4)), Bug(TWICE, "Twice.", range(2))]}
    campaign_of(tmp_path, bugs, lacking=lacking, survey=survey, allow=[TWICE])
    section = words(plots.scenarios(wavetank.load(tmp_path)))
    for sentence in (
        f"{LOST} ✗ broken in 4 runs (problem 1)",
        f"{TWICE} W waived and broken in 2 runs",
        "history-is-prefix ✓ held in 60 cases",
        "sealed-reservation ○ not exercised",
        "backlog-drains \N{EN DASH} not checked it has no backlog",
        "delay A message or a retry is N ms late, and others overtake it 40 times in 20 runs",
        "Why not: it has no network",
        "journal-replayed (required) A handler replayed its journal in 20 runs",
        "A retry met a call that had already completed ○ never",
    ):
        assert sentence in section
    assert "confidence" not in section
    assert f"{TWICE} broke in 2 runs of {CRASHES}" in opening(tmp_path)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"lacking": ["retry-met-result"]}, "Run more seeds, such as --seeds 200."),
        ({"survey": Survey(skipped="it has no disk")}, "Choose a scenario that applies"),
        (
            {"survey": Survey({"drop": "no network"}), "lacking": ["drop"]}
            | {"sets": ["faults.drop=0.5"]},
            "Take these faults out of the scenario",
        ),
    ],
)
def test_an_inconclusive_result_says_what_to_change(tmp_path, options, advice):
    campaign = campaign_of(tmp_path, {CRASHES: []}, **options)
    assert ("INCONCLUSIVE" in opening(tmp_path), advice in opening(tmp_path)) == (True, True)
    assert advice in ci.markdown(campaign)


def test_odds_are_given_only_for_clean_runs(tmp_path):
    campaign_of(tmp_path, {CRASHES: []}, range(300))
    assert "fewer than 1 of 100 runs" in words(plots.scenarios(wavetank.load(tmp_path)))
    campaign_of(tmp_path, {CRASHES: []}, range(1))
    assert "No scenario passed with 5 or more runs" in plots.confidence(wavetank.load(tmp_path))


def test_a_users_protocol_is_explained_without_its_code_and_with_no_other_protocol(cli):
    shutil.copy(EXAMPLES / "replicas.py", ".")
    shutil.copy(EXAMPLES / "replicas.toml", ".")
    assert cli("run", "replicas.toml", "--seeds", 4, "--jobs", 1).status == 1
    Path("replicas.py").unlink()
    page = words(page_of("reports/latest").read_text(encoding="utf-8"))
    assert page.count("A read sees every write that was acknowledged before it began") == 2
    assert "system Replicas (with the workload replicas.py:WritesAndReads)" in page
    unrelated = "original", "offload", "Restate", "stream", "canary", "baseline"
    assert [word for word in unrelated if word.lower() in page.lower()] == []


def test_a_result_of_the_release_says_what_it_does_not_record(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/written.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    gate = wavetank.load(tmp_path / "gate")
    top, below = words(plots.overview(gate)), words(plots.coverage(gate) + plots.scenarios(gate))
    assert ("Commit not recorded" in top, "Date not recorded" in top) == (True, True)
    assert "Seen in 1 run of offload/crashes, and 1 pin" in top
    assert ("not broken its cases are not recorded" in below, "✓ held" in below) == (True, False)
    assert ("A pin is" in below, "A canary is" in below) == (True, True)
    live = opening(tmp_path / "live/streams")
    assert ("(a real server)" in live, "A real server cannot be replayed" in live) == (True, True)
