"""Failure files and pins still show the violation that they were saved for."""

import json
import shutil
from pathlib import Path

import pytest

MUTANTS = {
    "torn-read": "history-is-prefix",
    "lazy-history": "history-is-prefix",
    "killed-append-stays": "no-lost-message",
    "stuck-reservation": "hot-state-bounded",
    "archives-empty-segment": "archive-immutable",
    "shared-temporary": "history-is-prefix",
    "public-apply": "archive-before-reclaim",
    "idle-backlog": "backlog-drains",
    "long-directory": "hot-state-bounded",
    "unsynced-file": "archive-before-reclaim",
    "unsynced-directory": "archive-before-reclaim",
    "archive-retries-fsync": "archive-before-reclaim",
    "timeout-as-success": "archive-before-reclaim",
    "reserves-the-tail": "sealed-reservation",
    "append-archives": "append-never-waits-for-archive",
    "repeats-on-retry": "no-duplicate-message",
    "unjournaled-clock": "eventually-delivered",
    "trusts-old-count": "history-is-prefix",
    # One from each other module of mutants, and one in the pipeline.
    "producer-state-apart": "idempotent-producer",
    "poll-false-eof": "true-eof",
    "forks-die-with-source": "fork-isolation",
    "retry-renumbered": "pending-append-unchanged",
    "replay-resends": "pending-append-unchanged",
    "journaled-before-done": "history-equals-stream",
}
FAILURES = {f"mutants/{name}.json": invariant for name, invariant in MUTANTS.items()} | {
    "findings/findings-05-overwritten-archive/archive-immutable-0.json": "archive-immutable",
    "original/offload-crashes/history-is-prefix-18.json": "history-is-prefix",
    "small/offload-crashes/history-is-prefix-12.json": "history-is-prefix",
    "large/offload-crashes/history-is-prefix-58.json": "history-is-prefix",
    "reports/tests/test_a_bare_retry_orders_once/assertion-3.json": "assertion",
    "reports/tests/offload-operator/drawn.json": "eventually-delivered",
}


def read(file):
    return json.loads(Path(file).read_text(encoding="utf-8"))


def identity(violation):
    return violation["scenario"], violation["invariant"]


@pytest.mark.parametrize(("file", "invariant"), FAILURES.items(), ids=list(FAILURES))
def test_a_failure_replays_to_the_same_invariant(cli, file, invariant):
    saved = read(file)
    done = cli("replay", file, "--json")
    assert done.status == 1, done
    result = json.loads(done.out)
    found = result["violations"][0]
    assert identity(found) == (saved["scenario"], invariant)
    assert found["seed"] == saved["plan"]["seed"]
    assert result["doubts"] == []  # so each of its faults still strikes


def test_a_failure_from_before_traces_were_stored_replays(cli):
    done = cli("replay", Path(__file__).with_name("without-events.json"), "--json")
    assert done.status == 1, done
    found = json.loads(done.out)["violations"][0]
    assert identity(found) == ("findings/01-torn-read", "history-is-prefix")


def test_a_prefilled_failure_starts_with_the_same_messages(cli):
    done = cli("replay", "large/offload-crashes/history-is-prefix-58.json")
    assert 'skips "p1"' in done.out
    assert "p1..p94" in done.out


def gate_on_pins(cli, handlers):
    """Replays every pin in one command. A shard builds no report, which saves most of the time."""
    scenario = "findings/01-torn-read"
    done = cli("gate", scenario, "--handlers", handlers, "--shard", "1/2", "--jobs", 1, "--json")
    result = json.loads(done.out)
    pins = {each["name"]: each["verdict"] for each in result["checks"] if each["kind"] == "pin"}
    return pins, result["violations"]


def test_each_finding_replays_to_the_same_invariant(cli):
    Path("pyproject.toml").write_text('[tool.wavetank]\npins = "all"\n')
    Path("all").mkdir()
    files = sorted(Path("findings").glob("*/*.json"))
    for file in files:
        shutil.copy(file, f"all/{file.parent.name}-{file.name}")
    pins, violations = gate_on_pins(cli, "original")
    assert list(pins.values()) == ["fail"] * 15
    assert set(map(identity, violations)) == {identity(read(file)) for file in files}


@pytest.mark.parametrize(("handlers", "verdict"), [("original", "fail"), ("hardened", "pass")])
def test_a_pin_breaks_on_the_bug_and_holds_on_the_repair(cli, handlers, verdict):
    Path("pyproject.toml").write_text('[tool.wavetank]\npins = "pins"\n')
    pins, _ = gate_on_pins(cli, handlers)
    assert pins == {"findings-01-torn-read-history-is-prefix-35d94ae5.json": verdict}


def test_a_live_failure_is_shown_with_its_story_and_requests(cli):
    [file] = Path("live/streams").glob("*/epoch-fencing-*.json")
    saved = read(file)
    done = cli("replay", file)
    assert done.status == 1
    assert saved["headline"] in done.out
    assert saved["evidence"] in done.out
    assert all(line["what"] in done.out for line in saved["story"])
    assert saved["requests"]
    assert all(request in done.out for request in saved["requests"])
