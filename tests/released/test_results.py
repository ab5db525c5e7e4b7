"""Result folders, shards, scenarios and recorded histories still open whole."""

import json
from pathlib import Path

import pandas as pd
import pytest

import wavetank

TABLES = "runs", "faults", "operations", "violations", "marks"
SKIPS = 'A reader that follows the read contract skips "{}".'


def assert_holds_the_tables_of(result, folder):
    """A later release may add columns, and must keep each stored one."""
    for name in TABLES:
        stored = pd.read_csv(folder / f"{name}.csv.gz", na_filter=False)
        assert not stored.empty
        assert getattr(result, name)[stored.columns].to_dict("list") == stored.to_dict("list")


def assert_is_the_gate(result, project):
    summary = result.summary
    assert (result.verdict, summary["runs"]) == ("fail", 59)
    assert [(each["scenario"], each["verdict"], each["runs"]) for each in summary["scenarios"]] == [
        ("offload/crashes", "fail", 19),
        ("streams/producers", "pass", 40),
    ]
    assert [(each["kind"], each["verdict"]) for each in summary["checks"]] == [
        ("pin", "fail"),
        ("canary", "pass"),
        ("canary", "pass"),
    ]
    assert [each["reason"] for each in summary["waivers"]] == ["The next rollover drains it."]
    assert [(each.scenario, each.headline, len(each.story)) for each in result.failures] == [
        ("findings/01-torn-read", SKIPS.format("m2"), 7),
        ("offload/crashes", SKIPS.format("m3"), 9),
    ]
    assert_holds_the_tables_of(result, project / "gate")


def test_a_result_folder_loads_from_elsewhere(project):
    assert_is_the_gate(wavetank.load(project / "gate"), project)


def test_a_result_folder_gets_a_report(cli):
    done = cli("report", "gate")
    assert done.status == 0, done
    page = Path("gate/report.html").read_text(encoding="utf-8")
    for text in (
        "streams/producers",
        "history-is-prefix",
        "read contract skips",
        "rollover drains it",
    ):
        assert text in page


def test_shards_merge_into_what_one_job_gave(cli, project):
    assert all(wavetank.load(shard).summary["runs"] for shard in ("shard-1", "shard-2"))
    done = cli("merge", "shard-1", "shard-2", "--out", "merged")
    assert done.status == 1, done
    merged = wavetank.load("merged")
    assert_is_the_gate(merged, project)
    assert merged.summary["digest"] == wavetank.load("gate").summary["digest"]


def test_scenarios_with_every_key_run(cli):
    done = cli("run", "./scenarios", "--jobs", 1, "--json")
    assert done.status == 0, done
    result = json.loads(done.out)
    by_name = {Path(each["scenario"]).name: each for each in result["scenarios"]}
    runs = {name: each["runs"] for name, each in by_name.items()}
    assert runs == {"offload": 3, "pipeline": 3, "sessions": 8, "streams": 8}
    assert [each["invariant"] for each in result["expected"]] == ["history-is-prefix"]
    assert by_name["offload"]["allowed"] == ["backlog-drains"]
    assert by_name["offload"]["marks"]["endpoint-crash"] == 3
    assert by_name["streams"]["marks"]["fork-created"]
    assert by_name["sessions"]["marks"]["misuse-refused"]
    assert by_name["pipeline"]["marks"]["offload-committed"] == 3


def test_a_scenarios_bound_is_explored(cli):
    done = cli("explore", "scenarios/offload.toml", "--json")
    result = json.loads(done.out)
    assert (result["violations"], result["exploration"]["exhausted"]) == ([], True)
    assert result["runs"] > 10


@pytest.mark.parametrize(
    ("pattern", "invariant"),
    [
        ("live/streams/*/epoch-fencing-*.jsonl", "epoch-fencing"),
        ("live/sessions/*/route-rules-*.jsonl", "route-rules"),
    ],
)
def test_a_history_of_live_breaks_the_same_invariant(cli, pattern, invariant):
    [file] = Path().glob(pattern)
    done = cli("check", file, "--json")
    result = json.loads(done.out)
    _header, *operations = file.read_bytes().splitlines()
    assert (done.status, result["operations"]) == (1, len(operations))
    assert invariant in [each["invariant"] for each in result["violations"]]


def test_a_history_of_the_offload_gets_the_same_verdict(cli):
    [stored] = json.loads(Path("offload-checked.json").read_bytes())["violations"]
    done = cli("check", "offload.jsonl", "--json")
    result = json.loads(done.out)
    [found] = result["violations"]
    assert (done.status, result["operations"]) == (1, 8)
    assert found["invariant"] == stored["invariant"] == "no-duplicate-message"
    assert found["witnesses"] == ["line 3", *stored["witnesses"]]  # and the append that is doubled
