import json
from pathlib import Path

import pytest

TORN = "run", "offload/crashes", "--handlers", "original", "--seeds", 32


@pytest.fixture
def failure(cli):
    return json.loads(cli("run", "findings/01-torn-read", "--json").out)["expected"][0]


def test_random_search_finds_the_torn_read_and_replay_tells_the_same(cli):
    found = cli(*TORN, "--json")
    assert found.status == 1
    failure = json.loads(found.out)["violations"][0]
    assert failure["invariant"] == "history-is-prefix"
    assert failure["steps"] <= 12
    told = cli(*TORN)
    again = cli("replay", failure["file"])
    assert again.status == 1
    assert again.out.strip() in told.out
    assert f"{failure['steps']:>3}  " in again.out


def test_a_failure_replays_against_a_repair(cli, failure):
    again = cli("replay", failure["file"], "--handlers", "hardened")
    assert (again.status, again.out.split()[0]) == (0, "PASS")


def test_an_allowed_invariant_does_not_fail(cli):
    done = cli(*TORN, "--allow", "history-is-prefix", "--allow", "no-lost-message")
    assert done.status == 0
    assert "allowed: history-is-prefix" in done.out


def test_set_overrides_a_setting(cli):
    done = cli("run", "offload/published-example", "--set", "appends=20", "--set",
               "segment_size=2")  # fmt: skip
    assert "20 messages, head 3, tail 10" in done.out


def test_list(cli):
    listed = json.loads(cli("list", "--json").out)
    assert "offload/crashes" in [each["name"] for each in listed["scenarios"]]
    assert "history-is-prefix" in cli("list").out


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved | {"format": 99}, "reads formats 1 and 2, not 99"),
        (lambda saved: {"kind": "wavetank-result", "format": 1}, "not a failure file"),
        (lambda saved: [1], "not a failure file"),
    ],
)
def test_a_wrong_file_is_refused(cli, failure, damage, message):
    file = Path(failure["file"])
    file.write_text(json.dumps(damage(json.loads(file.read_text()))))
    done = cli("replay", file)
    assert done.status == 2
    assert message in done.err
